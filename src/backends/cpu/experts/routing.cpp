#include "backends/cpu/experts/routing.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace minnow::cpu {

int64_t most_expert_runs(int64_t routes, int64_t experts, int64_t longest_run) {
  return std::min(routes, experts) + routes / longest_run;
}

std::span<const ExpertRun> group_routes(std::span<const int32_t> choices, int64_t longest_run,
                                        std::span<int64_t> tally, int64_t* order, ExpertRun* runs) {
  std::ranges::fill(tally, 0);
  for (const int32_t expert : choices) {
    if (expert < 0 || expert >= std::ssize(tally)) {
      throw Error(ErrorCode::kBadModel, "expert {} is chosen, but there are only {}", expert,
                  tally.size());
    }
    ++tally[expert];
  }
  // Each count gives way to the place of that expert's next route.
  ExpertRun* next = runs;
  for (int64_t expert = 0, end = 0; expert < std::ssize(tally); ++expert) {
    const int64_t begin = end;
    end += std::exchange(tally[expert], begin);
    for (int64_t first = begin; first < end; first += longest_run) {
      *next++ = {expert, first, std::min(longest_run, end - first)};
    }
  }
  for (int64_t route = 0; route < std::ssize(choices); ++route) {
    order[tally[choices[route]]++] = route;
  }
  return {runs, next};
}

}  // namespace minnow::cpu
