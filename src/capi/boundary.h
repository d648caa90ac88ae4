#pragma once

#include <minnow/minnow.h>

#include <atomic>
#include <span>
#include <string_view>

#include "base/function_ref.h"
#include "base/monitor.h"
#include "engine/image_files.h"

// What every function of the C API does at the border between C and C++.

struct minnow_cancel {
  minnow::CancelToken token;
};

namespace minnow::capi {

/// Runs `body`, and turns whatever it throws into a status and this thread's last error.
minnow_status guarded(FunctionRef<void()> body) noexcept;

/// `*pointer`; throws kInvalidArgument, naming the parameter, if it is null.
template <typename T>
T& required(T* pointer, std::string_view parameter) {
  if (pointer == nullptr) throw Error(ErrorCode::kInvalidArgument, "'{}' is NULL", parameter);
  return *pointer;
}

/// A call's result, cleared so that a failure leaves nothing to free.
template <typename T>
T& result(T* pointer, std::string_view parameter) {
  return required(pointer, parameter) = {};
}

/// The caller's callbacks in this library's layout; all unset if it passed null.
[[nodiscard]] minnow_callbacks read_callbacks(const minnow_callbacks* given);
[[nodiscard]] Monitor make_monitor(const minnow_callbacks& callbacks);

/// A copy for minnow_free, with a zero byte after it.
[[nodiscard]] void* hand_over(std::span<const std::byte> bytes);
[[nodiscard]] char* hand_over(std::string_view text);
[[nodiscard]] minnow_image hand_over(const image::Image& image);

[[nodiscard]] image::Image copy_image(const minnow_image& image);

/// Holds an object that serves one call at a time. If another call has it, the status is
/// MINNOW_BUSY.
class Exclusive {
 public:
  explicit Exclusive(std::atomic<bool>& busy);
  ~Exclusive() { busy_ = false; }
  Exclusive(const Exclusive&) = delete;
  Exclusive& operator=(const Exclusive&) = delete;

 private:
  std::atomic<bool>& busy_;
};

}  // namespace minnow::capi
