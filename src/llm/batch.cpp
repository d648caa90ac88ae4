#include "llm/batch.h"

#include <algorithm>

#include "llm/generation.h"

namespace minnow::llm {

void Batch::step(std::span<Generation* const> generations, int64_t max_rows) {
  if (max_rows < 1) max_rows = forward_.model().settings().chunk;
  int64_t rows = 0;
  for (Generation* generation : generations) {
    if (generation->decoding()) rows += enlist(*generation, kMaxDraftDepth + 1);
  }
  // However many are decoding, prompts still get their turn.
  int64_t left = std::max(max_rows - rows, (max_rows + 3) / 4);
  const Generation* held_up = nullptr;
  for (Generation* generation : generations) {
    if (generation->finished() || generation->decoding()) continue;
    if (!generation->ready(max_rows)) {
      held_up = generation;
      continue;
    }
    const CancelToken* cancel = generation->cancel_token();
    if (left > 0 || (cancel != nullptr && cancel->cancelled())) {
      const int64_t taken = enlist(*generation, std::max<int64_t>(left, 1));
      left -= taken;
      rows += taken;
    }
  }
  run();
  if (rows == 0 && held_up != nullptr) held_up->await_media();
}

// Returns the rows that it takes.
int64_t Batch::enlist(Generation& generation, int64_t max_rows) {
  const bool alone = generation.runs_alone() || !forward_.model().facts().batches;
  if (alone) run();
  try {
    segments_.push_back(generation.next_segment(max_rows));
    members_.push_back(&generation);
  } catch (...) {
    segments_.resize(members_.size());
    generation.abandon(std::current_exception());
    return 0;
  }
  const int64_t rows = std::ssize(segments_.back().tokens);
  if (alone) run();
  return rows;
}

void Batch::run() {
  if (members_.empty()) return;
  const bool shared = members_.size() > 1;
  // Cutting a pass short can lose recurrent state: worth it only for a long one with one owner.
  const bool interruptible = !shared && !members_[0]->decoding();
  std::exception_ptr failure;
  try {
    forward_.run(segments_, interruptible ? members_[0]->cancel_token() : nullptr);
  } catch (...) {
    failure = std::current_exception();
  }
  for (size_t i = 0; i < members_.size(); ++i) {
    if (failure && shared) {
      members_[i]->retry_alone();
      continue;
    }
    try {
      if (failure) std::rethrow_exception(failure);
      members_[i]->consume(forward_, static_cast<int>(i), shared);
    } catch (...) {
      members_[i]->abandon(std::current_exception());
    }
  }
  members_.clear();
  segments_.clear();
}

}  // namespace minnow::llm
