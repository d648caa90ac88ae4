#include "backends/cpu/linear/winograd_step.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "backends/cpu/linear/panels.h"
#include "backends/cpu/linear/tiling.h"

namespace minnow::cpu {
namespace {

using kernels::kPanelColumns;
using kernels::kStripColumns;
using kernels::kStripPanels;
using kernels::kWinogradInputs;
using kernels::kWinogradOutputs;

constexpr int kPlanes = kWinogradInputs * kWinogradInputs;
constexpr int64_t kLeastChannels = 16;
// How much of the transformed filter is held at a time.
constexpr int64_t kWinogradSlabBytes = 32 << 20;
// More would repay reading the filter better, but push a task's planes out of the cache.
constexpr int64_t kTaskTiles = 96;

// In floats. The extra line keeps the planes in different sets of the cache.
int64_t plane_stride(int64_t floats) { return floats + kPanelColumns; }

int64_t planes_bytes(int64_t stride) { return kPlanes * stride * kFloatBytes; }

struct Filter {
  const op::Conv2d& op;
  const kernels::MatmulKernels& kernels;
  int64_t inputs = 0;  // Channels.
  int64_t outputs = 0;
  std::vector<float> zeros;  // Stand for the padding, and for a missing bias.
};

// For each of the planes, the tiles' inputs [tiles, channels] times that plane of the filter. A
// task is a run of tiles for some strips of a slab.
class WinogradPass {
 public:
  WinogradPass(const Filter& filter, const Invocation& call)
      : filter_(filter),
        call_(call),
        format_(float_panel_format(Storage::kF32, filter.inputs)),
        tiles_down_(ceil_div(call.output().extents[1], kWinogradOutputs)),
        tiles_across_(ceil_div(call.output().extents[2], kWinogradOutputs)),
        tiles_(call.output().extents[0] * tiles_down_ * tiles_across_),
        task_tiles_(
            round_up(ceil_div(tiles_, ceil_div(tiles_, kTaskTiles)), filter.kernels.tile_rows)),
        padded_inputs_(round_up(filter.inputs, kPanelColumns)),
        top_(filter.op.window.pad_before[0].evaluate(call.symbols)),
        left_(filter.op.window.pad_before[1].evaluate(call.symbols)) {
    const int threads = call.pool.size();
    const int64_t strip_bytes = planes_bytes(filter_stride(0));
    slab_strips_ = std::min(strips(), ceil_div(kWinogradSlabBytes, strip_bytes));
    ScratchLayout layout;
    slab_ = layout.reserve(strip_bytes, slab_strips_);
    panel_ = layout.reserve(widen_panel_bytes(*filter.op.filter.weight), threads);
    inputs_ = layout.reserve(planes_bytes(inputs_stride()), threads);
    sums_ = layout.reserve(planes_bytes(sums_stride()), threads);
    unwanted_ = layout.reserve(sums_bytes(1), threads);
    call.scratch.ensure(layout.size());
  }

  void run() const {
    const int64_t runs = ceil_div(tiles_, task_tiles_);
    for (int64_t index = 0; index * slab_strips_ < strips(); ++index) {
      const Range slab = Range::part(index, slab_strips_, strips());
      call_.pool.run(slab.count * kStripPanels, [&](int64_t panel, int thread) {
        transform_panel(slab.first + panel / kStripPanels, panel % kStripPanels, thread);
      });
      // With few runs, work for every thread is worth transforming the inputs for each strip.
      const int64_t parts = runs < 2 * call_.pool.size() ? slab.count : 1;
      call_.pool.run(parts * runs, [&](int64_t task, int thread) {
        const Range tiles = Range::part(task % runs, task_tiles_, tiles_);
        transform_inputs(tiles, thread);
        for (int64_t slot = task / runs; slot < slab.count; slot += parts) {
          finish_strip(slab.first + slot, tiles, thread);
        }
      });
    }
    filter_.op.filter.weight->release();
  }

 private:
  [[nodiscard]] int64_t strips() const { return ceil_div(filter_.outputs, kStripColumns); }
  [[nodiscard]] Range columns_of(int64_t strip) const {
    return Range::part(strip, kStripColumns, filter_.outputs);
  }

  [[nodiscard]] int64_t filter_stride(int64_t strip) const {
    return plane_stride(round_up(columns_of(strip).count, kPanelColumns) * filter_.inputs);
  }
  [[nodiscard]] int64_t inputs_stride() const { return plane_stride(task_tiles_ * padded_inputs_); }
  [[nodiscard]] int64_t sums_stride() const { return plane_stride(task_tiles_ * kStripColumns); }

  [[nodiscard]] float* filter_planes(int64_t strip) const {
    return slab_.in<float>(call_.scratch, strip % slab_strips_);
  }

  // The channels of a square of pixels, which starts `up` and `left` of the tile's first output.
  template <int kSide>
  [[nodiscard]] std::array<float*, kSide * kSide> square(const Tensor& picture, int64_t tile,
                                                         int64_t up, int64_t left, int64_t channel,
                                                         float* outside) const {
    const int64_t height = picture.extents[1];
    const int64_t width = picture.extents[2];
    const int64_t batch = tile / (tiles_across_ * tiles_down_);
    const int64_t first_row = tile / tiles_across_ % tiles_down_ * kWinogradOutputs - up;
    const int64_t first_column = tile % tiles_across_ * kWinogradOutputs - left;
    std::array<float*, kSide * kSide> pixels{};
    for (int i = 0; i < kSide * kSide; ++i) {
      const int64_t row = first_row + i / kSide;
      const int64_t column = first_column + i % kSide;
      const int64_t at = ((batch * height + row) * width + column) * picture.extents[3] + channel;
      const bool inside = row >= 0 && row < height && column >= 0 && column < width;
      pixels[i] = inside ? picture.as<float>() + at : outside;
    }
    return pixels;
  }

  void transform_panel(int64_t strip, int64_t panel, int thread) const {
    const Range columns = columns_of(strip);
    if (panel >= panel_count(columns.count)) return;
    const Range part = Range::part(panel, kPanelColumns, columns.count);
    const float* taps = widen_panel(*filter_.op.filter.weight, columns.first + part.first,
                                    part.count, panel_.in(call_.scratch, thread));
    filter_.kernels.winograd_filter(taps, filter_.inputs,
                                    filter_planes(strip) + part.first * filter_.inputs,
                                    filter_stride(strip));
  }

  void transform_inputs(Range tiles, int thread) const {
    auto* zeros = const_cast<float*>(filter_.zeros.data());
    for (int64_t i = 0; i < tiles.count; ++i) {
      const auto pixels =
          square<kWinogradInputs>(call_.input(), tiles.first + i, top_, left_, 0, zeros);
      filter_.kernels.winograd_input(pixels.data(), filter_.inputs,
                                     inputs_.in<float>(call_.scratch, thread) + i * padded_inputs_,
                                     inputs_stride());
    }
  }

  void finish_strip(int64_t strip, Range tiles, int thread) const {
    const Range columns = columns_of(strip);
    auto* sums = sums_.in<float>(call_.scratch, thread);
    for (int plane = 0; plane < kPlanes; ++plane) {
      const float* weights = filter_planes(strip) + plane * filter_stride(strip);
      filter_.kernels.multiply_floats(
          {&format_, reinterpret_cast<const std::byte*>(weights),
           static_cast<int>(panel_count(columns.count))},
          inputs_.in<float>(call_.scratch, thread) + plane * inputs_stride(), tiles.count,
          padded_inputs_, sums + plane * sums_stride());
    }
    const std::vector<float>& bias = filter_.op.filter.bias;
    for (int64_t i = 0; i < tiles.count; ++i) {
      const auto pixels =
          square<kWinogradOutputs>(call_.output(), tiles.first + i, 0, 0, columns.first,
                                   unwanted_.in<float>(call_.scratch, thread));
      filter_.kernels.winograd_output(sums + i * kStripColumns, sums_stride(),
                                      bias.empty() ? filter_.zeros.data() : &bias[columns.first],
                                      columns.count, pixels.data());
    }
  }

  const Filter& filter_;
  const Invocation& call_;
  kernels::PanelFormat format_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
  int64_t task_tiles_;
  int64_t padded_inputs_;
  int64_t top_;  // The padding.
  int64_t left_;
  int64_t slab_strips_ = 0;
  ScratchLayout::Slots slab_;
  ScratchLayout::Slots panel_;
  ScratchLayout::Slots inputs_;
  ScratchLayout::Slots sums_;
  ScratchLayout::Slots unwanted_;  // Takes the outputs beyond the picture's edge.
};

}  // namespace

bool suits_winograd(const op::Conv2d& conv) {
  using Pair = std::array<int64_t, 2>;
  const Window& window = conv.window;
  return !conv.transposed && conv.groups == 1 && window.kernel == Pair{3, 3} &&
         window.stride == Pair{1, 1} && window.dilation == Pair{1, 1} &&
         conv.filter.weight->columns >= 9 * kLeastChannels;
}

std::unique_ptr<Step> make_winograd_step(const op::Conv2d& conv, Isa isa) {
  const int64_t inputs = conv.filter.weight->columns / 9;
  Filter filter{conv, kernels::choose(kernels::matmul_table(), isa), inputs,
                conv.filter.weight->rows,
                std::vector<float>(std::max<int64_t>(inputs, kStripColumns))};
  return make_step(
      [filter = std::move(filter)](const Invocation& call) { WinogradPass(filter, call).run(); });
}

}  // namespace minnow::cpu
