#include "llm/checkpoints.h"

#include <algorithm>

namespace minnow::llm {
namespace {

// A checkpoint splits a pass, which costs about as much as running this many rows again.
constexpr int64_t kLeastSaving = 16;
// Bounds the work that a change in the middle of a long prompt, or a cancellation, can lose.
constexpr int64_t kInterval = 4096;

}  // namespace

std::vector<int64_t> plan_checkpoints(const Prompt& prompt, int64_t resumed, int64_t shared) {
  const int64_t length = prompt.transcript.size();
  std::vector<int64_t> wanted = prompt.branch_points;
  wanted.push_back(prompt.turn_end);
  wanted.push_back(shared);
  for (int64_t rows = kInterval; rows < length; rows += kInterval) wanted.push_back(rows);
  std::ranges::sort(wanted);

  std::vector<int64_t> planned;
  int64_t previous = resumed;
  for (const int64_t rows : wanted) {
    if (rows >= length || rows - previous < (rows == prompt.turn_end ? 1 : kLeastSaving)) continue;
    planned.push_back(rows);
    previous = rows;
  }
  return planned;
}

}  // namespace minnow::llm
