#include "llm/checkpoints.h"

#include <algorithm>
#include <array>

#include "llm/model.h"

namespace minnow::llm {
namespace {

// A checkpoint splits a pass, which costs about as much as running this many rows again.
constexpr int64_t kLeastSaving = 16;
// Bounds the work that a change in the middle of a long prompt, or a cancellation, can lose.
constexpr int64_t kInterval = 4096;
// A copy of sliding windows is far larger than one of recurrent state.
constexpr int64_t kIntervalOfWindows = 8192;
// Nothing marks where a document ends and its question begins, so a prompt that goes to the disk
// gets checkpoints this far from its end.
constexpr std::array<int64_t, 3> kQuestionLengths{64, 256, 1024};

}  // namespace

std::vector<int64_t> plan_checkpoints(const Model& model, const Prompt& prompt, int64_t resumed,
                                      int64_t shared) {
  const int64_t length = prompt.transcript.size();
  std::vector<int64_t> wanted = prompt.branch_points;
  wanted.push_back(prompt.turn_end);
  wanted.push_back(shared);
  const int64_t interval = model.is_recurrent() ? kInterval : kIntervalOfWindows;
  for (int64_t rows = interval; rows < length; rows += interval) wanted.push_back(rows);
  if (model.is_recurrent() && !model.settings().prompt_cache.empty()) {
    for (const int64_t question : kQuestionLengths) wanted.push_back(length - question);
  }
  // The state at the prompt's end is kept too if it is not recurrent, and it can go back this far.
  const int64_t end = model.is_recurrent() ? length : length - kRowsBehindWindow;
  std::ranges::sort(wanted);

  std::vector<int64_t> planned;
  int64_t previous = resumed;
  for (const int64_t rows : wanted) {
    if (rows >= end || rows - previous < (rows == prompt.turn_end ? 1 : kLeastSaving)) continue;
    planned.push_back(rows);
    previous = rows;
  }
  return planned;
}

}  // namespace minnow::llm
