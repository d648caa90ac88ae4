#include "llm/reply_memory.h"

#include <algorithm>
#include <new>

namespace minnow::llm {
namespace {

// Tokens of a reply whose memory is taken at once, when there is plenty and when there is not.
constexpr int64_t kLongStretch = 1024;
constexpr int64_t kShortStretch = 64;
// A state grows by whole pages, and copies a last page that it shares.
constexpr int64_t kSlackRows = 128;

bool try_to_reserve(State& state, int64_t length) {
  try {
    state.reserve(length);
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory) throw;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it ends like the other.
  }
  state.rewind(state.length());  // Frees the part that it did get.
  return false;
}

bool reserve_at_any_cost(State& state, int64_t length) {
  while (!try_to_reserve(state, length)) {
    if (!Expendable::drop_any()) return false;
  }
  return true;
}

}  // namespace

ReplyMemory::ReplyMemory(const Model& model)
    : model_(model),
      on_host_(model.backend()->name() == "cpu"),
      claim_(on_host_ && !model.settings().cache_dir.empty() ? model.architecture().active_bytes
                                                             : 0) {}

// A window that is full grows by a pass at most, since it reuses the pages that it leaves.
int64_t ReplyMemory::growth(int64_t length, int64_t rows) const {
  const StateSize& size = model_.facts().state;
  const int64_t beyond_window = std::max(model_.settings().chunk, kRowsBehindWindow);
  const int64_t sliding_rows =
      std::min(rows, std::max<int64_t>(size.window - length, 0) + beyond_window);
  return size.kept_per_row() * (rows + kSlackRows) +
         size.sliding_per_row * (sliding_rows + kSlackRows);
}

int64_t ReplyMemory::bytes_for(int64_t length, int64_t rows) const {
  return on_host_ ? model_.facts().state.fixed + growth(length, rows) : 0;
}

int64_t ReplyMemory::bytes_to_read(int64_t length, int64_t rows) const {
  const int64_t chunk = model_.settings().chunk;
  const int64_t arena = on_host_ ? model_.facts().arena_bytes / chunk * std::min(rows, chunk) : 0;
  return bytes_for(length, rows + kShortStretch) + arena;
}

void ReplyMemory::check_could_read(int64_t rows) const {
  if (bytes_to_read(0, rows) > claim_.ceiling()) throw prompt_shortage(rows);
}

Error ReplyMemory::prompt_shortage(int64_t rows) const {
  const int64_t needed = bytes_to_read(0, rows);
  const int64_t spare = claim_.spare();
  // The system can refuse an allocation although the figures leave room for it.
  const std::string reason = needed > spare ? fmt::format("needs {} MB, and {} MB are free for it",
                                                          (needed >> 20) + 1, spare >> 20)
                                            : "needs more than can be allocated";
  return {ErrorCode::kOutOfMemory,
          "out of memory: a prompt of {} tokens {}; shorten it, or allow more memory", rows,
          reason};
}

bool ReplyMemory::for_reading(State& state, int64_t end) {
  if (!claim_.take(bytes_to_read(state.length(), end - state.length()))) return false;
  claimed_end_ = end + kShortStretch;
  // A GPU takes its pages as the passes come to them.
  return !on_host_ || reserve_at_any_cost(state, end);
}

int64_t ReplyMemory::for_decoding(State& state, int64_t tokens_left) {
  const auto aim_at = [&](int64_t stretch) {
    const int64_t rows = std::min(tokens_left, stretch + kMaxDraftDepth + 1);
    claimed_end_ = state.length() + rows;
    return bytes_for(state.length(), rows);
  };
  // The reply may well end early, so a long stretch is not worth anything that others could use.
  if (claim_.take_if_plentiful(aim_at(kLongStretch)) && try_to_reserve(state, claimed_end_)) {
    return kLongStretch;
  }
  if (!claim_.take(aim_at(kShortStretch))) return 0;
  return reserve_at_any_cost(state, claimed_end_) ? kShortStretch : 0;
}

void ReplyMemory::note_written(int64_t length) {
  claim_.reduce_to(growth(length, claimed_end_ - length));
}

}  // namespace minnow::llm
