#include "capi/boundary.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>

#include "base/environment.h"
#include "base/utf8.h"

namespace minnow::capi {
namespace {

// Of a fixed size, so that running out of memory can be reported too.
thread_local std::array<char, 2048> last_error{};

struct Busy : std::exception {};

minnow_status fail(minnow_status status, std::string_view message) {
  // Paths may hold any bytes, and a long message must not be cut inside a character.
  size_t length = 0;
  while (!message.empty() && length + 4 < last_error.size()) {
    const Utf8Char next = first_char(message);
    const std::string_view piece =
        next.status == Utf8Char::Status::kValid ? message.substr(0, next.bytes) : "?";
    length += piece.copy(&last_error[length], piece.size());
    message.remove_prefix(next.bytes);
  }
  last_error[length] = '\0';
  return status;
}

minnow_status status_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidArgument: return MINNOW_INVALID_ARGUMENT;
    case ErrorCode::kBadModel: return MINNOW_BAD_MODEL;
    case ErrorCode::kUnsupported: return MINNOW_UNSUPPORTED;
    case ErrorCode::kNotFound: return MINNOW_NOT_FOUND;
    case ErrorCode::kIo: return MINNOW_IO;
    case ErrorCode::kNetwork: return MINNOW_NETWORK;
    case ErrorCode::kContextFull: return MINNOW_CONTEXT_FULL;
    case ErrorCode::kOutOfMemory: return MINNOW_OUT_OF_MEMORY;
    case ErrorCode::kNumeric: return MINNOW_NUMERIC;
    case ErrorCode::kCancelled: return MINNOW_CANCELLED;
    case ErrorCode::kInternal: break;
  }
  return MINNOW_INTERNAL;
}

}  // namespace

minnow_status guarded(FunctionRef<void()> body) noexcept {
  try {
    body();
    return MINNOW_OK;
  } catch (const Error& error) {
    return fail(status_of(error.code()), error.what());
  } catch (const Busy&) {
    return fail(MINNOW_BUSY, "another call is using it; make one for each thread");
  } catch (const std::bad_alloc&) {
    return fail(MINNOW_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return fail(MINNOW_INTERNAL, error.what());
  } catch (...) {
    return fail(MINNOW_INTERNAL, "a callback threw an exception");
  }
}

minnow_callbacks read_callbacks(const minnow_callbacks* given) {
  if (given == nullptr) return {};
  // A field added later must be optional here, so that programs built before it keep working.
  if (given->size < sizeof(minnow_callbacks)) {
    throw Error(ErrorCode::kInvalidArgument, "callbacks.size must be sizeof(minnow_callbacks)");
  }
  return *given;
}

Monitor make_monitor(const minnow_callbacks& callbacks) {
  Monitor monitor;
  if (callbacks.cancel != nullptr) monitor.cancel = &callbacks.cancel->token;
  if (callbacks.on_progress != nullptr) {
    monitor.on_progress = [callbacks](const Progress& now) {
      callbacks.on_progress(callbacks.user, repair_utf8(now.task).c_str(), now.done, now.total);
    };
  }
  if (callbacks.on_warning != nullptr) {
    monitor.on_warning = [callbacks](std::string_view message) {
      callbacks.on_warning(callbacks.user, repair_utf8(message).c_str());
    };
  }
  return monitor;
}

void* hand_over(std::span<const std::byte> bytes) {
  auto* copy = static_cast<std::byte*>(std::malloc(bytes.size() + 1));
  if (copy == nullptr) throw std::bad_alloc();
  *std::copy(bytes.begin(), bytes.end(), copy) = {};
  return copy;
}

char* hand_over(std::string_view text) {
  return static_cast<char*>(hand_over(std::as_bytes(std::span(text))));
}

minnow_image hand_over(const image::Image& image) {
  return {image.width, image.height, image.channels,
          static_cast<uint8_t*>(hand_over(std::as_bytes(std::span(image.pixels))))};
}

image::Image copy_image(const minnow_image& image) {
  if (image.channels != 3 && image.channels != 4) {
    throw Error(ErrorCode::kInvalidArgument, "a picture has 3 or 4 channels, not {}",
                image.channels);
  }
  const uint8_t* pixels = &required(image.pixels, "pixels");
  image::Image copy = image::make_image(image.width, image.height, image.channels);
  std::copy_n(pixels, copy.pixels.size(), copy.pixels.begin());
  return copy;
}

Exclusive::Exclusive(std::atomic<bool>& busy) : busy_(busy) {
  if (busy.exchange(true)) throw Busy();
}

}  // namespace minnow::capi

// NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): a literal.
const char* minnow_version() { return minnow::version().data(); }

int minnow_api_version() { return MINNOW_API_VERSION; }

const char* minnow_last_error() { return minnow::capi::last_error.data(); }

void minnow_free(const void* memory) { std::free(const_cast<void*>(memory)); }

minnow_status minnow_cancel_new(minnow_cancel** cancel) {
  return minnow::capi::guarded([&] {
    minnow_cancel*& made = minnow::capi::result(cancel, "cancel");
    made = new minnow_cancel;
  });
}

void minnow_cancel_request(minnow_cancel* cancel) {
  if (cancel != nullptr) cancel->token.cancel();
}

void minnow_cancel_reset(minnow_cancel* cancel) {
  if (cancel != nullptr) cancel->token.reset();
}

void minnow_cancel_free(minnow_cancel* cancel) { delete cancel; }
