#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "backends/cpu/linear/tiling.h"
#include "backends/cpu/step.h"

namespace minnow::cpu {

/// A layer's input, in the forms that its low-rank updates may take.
struct UpdateInput {
  const float* floats = nullptr;
  int64_t stride = 0;                 // From one row of `floats` to the next.
  const std::byte* shorts = nullptr;  // If it is set, the products are of 16-bit integers.
};

/// The low-rank updates of a Linear op, in one run of it. Each is added to a tile of the layer's
/// sums while that is in the cache. Their matrices are small, so every run packs them anew.
class UpdatePass {
 public:
  /// Reserves its part of the scratch memory. A task has at most `task_rows` rows.
  UpdatePass(const op::Linear& linear, const ProductKernels& kernels, const Invocation& call,
             int64_t task_rows, ScratchLayout& layout);

  /// Takes the input through every `down` matrix.
  void narrow(const UpdateInput& input);

  /// Adds the updates of one part to its `sums` [rows][kStripColumns]. Rows that were given as
  /// shorts may be cut only at multiples of kShortRowGrain.
  void add_to(float* sums, int part, Range rows, Range columns, int thread) const;

 private:
  struct Update {
    const LowRank* source = nullptr;
    int part = 0;
    kernels::PanelFormat down_format;
    kernels::PanelFormat up_format;
    ScratchLayout::Slots down;  // Its panels, as in `up`.
    ScratchLayout::Slots up;
    ScratchLayout::Slots narrow;  // The scaled result of `down`, [rows][rank].
    ScratchLayout::Slots rounded;
    bool is_rounded = false;  // Whether `up` takes `rounded`, which is `narrow` in 16 bits.

    [[nodiscard]] int64_t rank() const { return up_format.depth; }
  };

  void pack() const;
  void narrow_rows(const Update& update, const UpdateInput& input, Range rows, int thread) const;
  [[nodiscard]] kernels::Strip strip_of(const kernels::PanelFormat& format,
                                        const ScratchLayout::Slots& panels, Range columns) const;

  const ProductKernels& kernels_;
  const Invocation& call_;
  int64_t rows_;
  int64_t task_rows_;
  std::vector<Update> updates_;
  ScratchLayout::Slots sums_;
};

}  // namespace minnow::cpu
