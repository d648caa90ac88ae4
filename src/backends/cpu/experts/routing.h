#pragma once

#include <cstdint>
#include <span>

// A route is one row's choice of one expert, numbered row * k + slot. If three rows choose (5, 2),
// (2, 7) and (5, 2), then in order of expert the routes are 1 2 5 | 0 4 | 3, and the runs are
// {expert 2, first 0, count 3}, {5, 3, 2} and {7, 5, 1}.

namespace minnow::cpu {

/// Some routes to one expert, which are neighbours in the sorted order.
struct ExpertRun {
  int64_t expert;
  int64_t first;
  int64_t count;
};

/// The most runs that group_routes() can make.
[[nodiscard]] int64_t most_expert_runs(int64_t routes, int64_t experts, int64_t longest_run);

/// Fills `order` with the routes, sorted by expert and then by number, and returns the part of
/// `runs` that it used. `tally` is working space, with an entry for each expert. Throws kBadModel
/// if a choice is not an expert's number.
[[nodiscard]] std::span<const ExpertRun> group_routes(std::span<const int32_t> choices,
                                                      int64_t longest_run, std::span<int64_t> tally,
                                                      int64_t* order, ExpertRun* runs);

}  // namespace minnow::cpu
