#include "backends/gpu/steps/products.h"

#include <algorithm>
#include <bit>

namespace minnow::gpu {
namespace {

constexpr int kLeastSlices = 8;

bool fills_units(const ProductKind& kind) { return kind.depth % kind.packing.unit_weights() == 0; }

bool can_take_dots(const ProductKind& kind) {
  return kind.precision == Precision::kLow && kind.packing.format <= kWeights8 && fills_units(kind);
}

bool fits_image(const Device& device, const Buffer& weights) {
  return weights.bytes() <= device.info().max_image_bytes;
}

// What fixes the order of gemv's sums. It depends only on the device and the matrix.
struct GemvPlan {
  GemvPlan(const Device& device, const ProductKind& kind, int input_kind)
      : dots(device.variants.gemv_dots && can_take_dots(kind)),
        shape(dots ? *device.variants.gemv_dots : device.variants.gemv),
        format(kind.packing.format),
        source(fills_units(kind) ? kRowsAligned : kRowsRagged),
        input(input_kind) {
    // A shallow matrix has no work for so many slices.
    const int64_t units = ceil_div(kind.depth, kind.packing.unit_weights());
    while (shape.slices > kLeastSlices && shape.slices >= 2 * units) {
      shape.slices /= 2;
      shape.threads = std::max(shape.threads / 2, kThreads);
    }
    if (!device.variants.subgroups) return;
    fold =
        std::clamp(device.info().subgroup_size / (shape.threads / shape.slices), 1, shape.slices);
  }

  [[nodiscard]] int columns(int threads) const { return threads / shape.slices * shape.columns; }

  [[nodiscard]] int64_t shared_bytes(int rows) const {
    const int partial = shape.slices / fold * (columns(shape.threads) + 1);
    return rows * (partial + (dots ? kStagedUnits * kStagedWords : 0)) * sizeof(float);
  }

  // It has fewer threads if the device demands that. They take fewer columns, though at least a
  // pair.
  [[nodiscard]] Kernel kernel(Device& device, int rows, bool image = false) const {
    const char* name = dots ? (fold > 1 ? "gemv_dots_subgroups" : "gemv_dots")
                            : (fold > 1 ? "gemv_subgroups" : "gemv");
    Kernel made{name,
                {format, source, rows, shape.slices, shape.columns, fold, input},
                shape.threads,
                image};
    while (!device.allows(made) && made.threads > shape.slices && columns(made.threads) > 2) {
      made.threads /= 2;
    }
    return made;
  }

  bool dots;
  GemvShape shape;
  int format;
  int source;
  int input;
  int fold = 1;
};

// Returns the rows as common/halves.kernel describes them.
BufferPtr narrow_to_halves(LaunchList& list, const GemmParameters& parameters,
                           const BufferPtr& rows) {
  const ProductParameters& layer = parameters.layer;
  const int64_t row_words = round_up(layer.depth.value, kTileDepth) / 2 + 1;
  BufferPtr halves = list.scratch(layer.rows.value * row_words * sizeof(float));
  list.launch({"narrow_halves"}, layer.rows.value, parameters, {{rows}, {halves}},
              layer.depth.value * kElementWork);
  return halves;
}

// A unit's levels, with its step and its sum.
int64_t rounded_unit_bytes(const Packing& packing) {
  return packing.unit_weights() + 2 * sizeof(float);
}

BufferPtr narrow_to_levels(LaunchList& list, const Packing& packing,
                           const GemmParameters& parameters, const BufferPtr& rows) {
  const ProductParameters& layer = parameters.layer;
  const int64_t units = layer.rows.value * (layer.depth.value / packing.unit_weights());
  BufferPtr levels = list.scratch(units * rounded_unit_bytes(packing));
  list.launch({"narrow_levels", {packing.format}}, ceil_div(units, kThreads), parameters,
              {{rows}, {levels}}, kThreads * packing.unit_weights() * kElementWork);
  return levels;
}

void launch_tiles(LaunchList& list, const Kernel& kernel, int64_t tile_rows, int64_t batches,
                  const GemmParameters& parameters, const Bound& buffers) {
  const ProductParameters& layer = parameters.layer;
  const int64_t columns = std::min(layer.columns.value, parameters.group_columns.value);
  list.launch(kernel,
              batches * ceil_div(layer.rows.value, tile_rows) * ceil_div(columns, kGemmSide),
              parameters, buffers, tile_rows * kGemmSide * layer.depth.value);
}

}  // namespace

int gemv_tile_rows(Device& device, const ProductKind& kind, int input, int64_t rows) {
  const GemvPlan plan(device, kind, input);
  auto tile = static_cast<int>(std::min<uint64_t>(std::bit_ceil<uint64_t>(rows), kMostGemvRows));
  while (tile > 1 && plan.shared_bytes(tile) > device.info().shared_bytes) tile /= 2;
  while (tile > 1 && !device.allows(plan.kernel(device, tile))) tile /= 2;
  return tile;
}

void launch_gemv(LaunchList& list, const ProductKind& kind, int input, int tile_rows,
                 const GemvParameters& parameters, const Bound& buffers) {
  Device& device = list.device();
  const GemvPlan plan(device, kind, input);
  const Kernel kernel = plan.kernel(
      device, tile_rows, device.variants.gemv_images && fits_image(device, *buffers.inputs[1]));
  const ProductParameters& layer = parameters.layer;
  const int64_t columns = (input == kInputRouted ? parameters.expert_columns : layer.columns).value;
  const int64_t tile_columns = plan.columns(kernel.threads);
  list.launch(kernel, ceil_div(layer.rows.value, tile_rows) * ceil_div(columns, tile_columns),
              parameters, buffers, tile_rows * tile_columns * kind.depth);
}

void launch_float_gemm(LaunchList& list, int format, int source, int64_t batches,
                       const GemmParameters& parameters, const Bound& buffers) {
  Device& device = list.device();
  if (source == kRowsAligned && parameters.layer.depth.value % 4 != 0) source = kRowsRagged;
  Kernel kernel{"gemm", {format, source}, kWideThreads};
  kernel.image = device.variants.gemm_images && format != kWeightsTensor &&
                 fits_image(device, *buffers.inputs[1]);
  if (!device.allows(kernel)) kernel.threads = kThreads;
  launch_tiles(list, kernel, kernel.threads / 2, batches, parameters, buffers);
}

void launch_gemm(LaunchList& list, const ProductKind& kind, const ProductParameters& layer,
                 const Bound& buffers) {
  Device& device = list.device();
  const int format = kind.packing.format;
  const GemmParameters parameters{.layer = layer, .group_columns = layer.columns};
  const GemmKind chosen = device.variants.gemm;
  // Wider weights may lie outside the range of halves, and padding would swell shallow rows.
  const bool can_take_halves =
      kind.precision == Precision::kLow && format <= kWeightsF16 && kind.depth >= kTileDepth;
  Bound narrowed = buffers;

  if (chosen == GemmKind::kDots && can_take_dots(kind)) {
    Kernel kernel{"gemm_dots", {format}, kWideThreads};
    kernel.image = device.variants.gemm_images && fits_image(device, *buffers.inputs[1]);
    if (device.allows(kernel)) {
      narrowed.inputs[0] = narrow_to_levels(list, kind.packing, parameters, buffers.inputs[0]);
      return launch_tiles(list, kernel, kGemmSide, 1, parameters, narrowed);
    }
  }
  if ((chosen != GemmKind::kHalves && chosen != GemmKind::kMatrices) || !can_take_halves) {
    return launch_float_gemm(list, format, kRowsAligned, 1, parameters, buffers);
  }
  narrowed.inputs[0] = narrow_to_halves(list, parameters, buffers.inputs[0]);
  if (chosen == GemmKind::kHalves) {
    return launch_float_gemm(list, format, kRowsHalves, 1, parameters, narrowed);
  }
  const DeviceInfo& info = device.info();
  launch_tiles(list, {"gemm_matrices", {format, info.matrix_side}, 4 * info.matrix_threads},
               kGemmSide, 1, parameters, narrowed);
}

}  // namespace minnow::gpu
