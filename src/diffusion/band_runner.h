#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "diffusion/bundle.h"
#include "diffusion/device.h"
#include "diffusion/network.h"

namespace minnow::diffusion {

/// Runs a graph from one picture to another in bands of rows, each with the halo that makes it
/// exact. The graph is cut into stages, which pass rows on as they are needed, so no large tensor
/// is ever whole and only one stage's weights and arena are resident.
class BandRunner {
 public:
  using TakeRow = FunctionRef<void(int64_t row, std::span<const float>)>;

  /// The graph's symbols are the height and the width of a Grid. A stage is given the tallest band
  /// whose arena fits in `arena_bytes`.
  BandRunner(Graph graph, Device device, int64_t arena_bytes);

  /// Gives `take` each row of the grid in order, as [planes, elements of a plane in that row].
  /// `task` names the work in reports of progress.
  void run(std::string_view task, std::span<const float> input, const Grid& grid,
           const Monitor& monitor, TakeRow take) const;

  /// The most bytes that run() holds at once, beyond the weights.
  [[nodiscard]] int64_t memory_needed(const Grid& grid) const;

  [[nodiscard]] const NetworkFacts& facts() const { return facts_; }

 private:
  struct Part {
    Program program;
    std::optional<int64_t> halo;
  };
  /// One run of a stage, which makes the rows [first, end) from the rows [top, bottom).
  struct Band {
    size_t stage = 0;
    int64_t first = 0;
    int64_t end = 0;
    int64_t top = 0;
    int64_t bottom = 0;
    int64_t next_top = 0;  // The stage has no further use for the rows before this.
  };
  class Flow;

  [[nodiscard]] int64_t band_height(const Part& part, const Grid& grid) const;
  [[nodiscard]] std::vector<Band> schedule(const Grid& grid) const;

  Device device_;
  int64_t arena_bytes_;
  NetworkFacts facts_;
  std::vector<Part> parts_;
};

}  // namespace minnow::diffusion
