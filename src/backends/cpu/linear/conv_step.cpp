#include "backends/cpu/linear/conv_step.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backends/cpu/linear/conv_phases.h"
#include "backends/cpu/linear/panels.h"
#include "backends/cpu/linear/tiling.h"

namespace minnow::cpu {
namespace {

using kernels::kPanelColumns;
using kernels::kStripColumns;
using kernels::kStripPanels;

// How much of a filter is packed at a time.
constexpr int64_t kConvSlabBytes = 16 << 20;
// A task's windows take about this much, unless that would leave it fewer than kLeastPixels.
constexpr int64_t kWindowBytes = 512 << 10;
constexpr int64_t kLeastPixels = 96;

int64_t taps_of(const op::Conv2d& conv) { return conv.window.kernel[0] * conv.window.kernel[1]; }

// A transposed convolution's filter with a row for each output channel, like an ordinary one's.
std::shared_ptr<const Matrix> filter_by_outputs(const op::Conv2d& conv) {
  const Matrix& stored = *conv.filter.weight;
  const int64_t taps = taps_of(conv);
  const int64_t inputs = stored.rows / conv.groups;
  const int64_t outputs = stored.columns / taps;
  std::vector<float> values(stored.rows * stored.columns);
  std::vector<float> row(stored.columns);
  for (int64_t channel = 0; channel < stored.rows; ++channel) {
    stored.read_row(channel, row);
    for (int64_t i = 0; i < outputs; ++i) {
      const int64_t output = channel / inputs * outputs + i;
      std::copy_n(&row[i * taps], taps, &values[(output * inputs + channel % inputs) * taps]);
    }
  }
  stored.release();
  return std::make_shared<Matrix>(
      Matrix::from_floats(stored.name, outputs * conv.groups, inputs * taps, std::move(values)));
}

struct Convolution {
  const op::Conv2d& op;
  ProductKernels kernels;
  std::shared_ptr<const Matrix> filter;  // [output channels, inputs * taps].
  int64_t inputs = 0;                    // Channels of one group.
  int64_t outputs = 0;

  [[nodiscard]] const float* bias(int64_t channel) const {
    return op.filter.bias.empty() ? nullptr : &op.filter.bias[channel];
  }
};

// One phase as a product of windows [pixels, taps * inputs] with strips of the filter. The strips
// of all the groups are numbered together, and a task is a run of pixels for a slab of strips.
class PhaseProduct {
 public:
  PhaseProduct(const Convolution& conv, const ConvPhase& phase, const Invocation& call)
      : conv_(conv),
        phase_(phase),
        call_(call),
        format_(float_panel_format(Storage::kF32, phase.taps() * conv.inputs)),
        group_strips_(ceil_div(conv.outputs, kStripColumns)) {
    const int threads = call.pool.size();
    const int tile_rows = conv.kernels.matmul.tile_rows;
    const int64_t window_bytes = std::max<int64_t>(format_.depth, 1) * kFloatBytes;
    const int64_t strip_bytes = window_bytes * kPanelColumns * panel_count(columns_of(0).count);
    slab_strips_ = std::min(strips(), ceil_div(kConvSlabBytes, strip_bytes));
    task_pixels_ =
        std::min(round_up(std::max(kWindowBytes / window_bytes, kLeastPixels), tile_rows),
                 rows_per_task(phase.pixels(), 1, threads, tile_rows));
    ScratchLayout layout;
    slab_ = layout.reserve(strip_bytes, slab_strips_);
    panel_ = layout.reserve(widen_panel_bytes(*conv.filter), threads);
    windows_ = layout.reserve(task_pixels_ * window_bytes, threads);
    sums_ = layout.reserve(sums_bytes(task_pixels_), threads);
    call.scratch.ensure(layout.size());
  }

  void run() const {
    for (int64_t index = 0; index * slab_strips_ < strips(); ++index) {
      const Range slab = Range::part(index, slab_strips_, strips());
      call_.pool.run(slab.count * kStripPanels, [&](int64_t panel, int thread) {
        pack_panel(slab.first + panel / kStripPanels, panel % kStripPanels, thread);
      });
      call_.pool.run_ranges(phase_.pixels(), task_pixels_,
                            [&](int64_t begin, int64_t end, int thread) {
                              run_task(slab, {begin, end - begin}, thread);
                            });
    }
  }

 private:
  [[nodiscard]] int64_t strips() const { return conv_.op.groups * group_strips_; }

  // The output channels of a strip.
  [[nodiscard]] Range columns_of(int64_t strip) const {
    const Range part = Range::part(strip % group_strips_, kStripColumns, conv_.outputs);
    return {strip / group_strips_ * conv_.outputs + part.first, part.count};
  }

  // Turns the filter's [inputs, taps] into the windows' [taps, inputs].
  void pack_panel(int64_t strip, int64_t panel, int thread) const {
    const Range columns = columns_of(strip);
    if (panel >= panel_count(columns.count)) return;
    const Range part = Range::part(panel, kPanelColumns, columns.count);
    const float* stored = widen_panel(*conv_.filter, columns.first + part.first, part.count,
                                      panel_.in(call_.scratch, thread));
    const int64_t taps = taps_of(conv_.op);
    float* out = slab_.in<float>(call_.scratch, strip % slab_strips_) +
                 panel * kPanelColumns * format_.depth;
    for (int64_t tap = 0; tap < phase_.taps(); ++tap) {
      const float* from = stored + phase_.filter_tap(tap) * kPanelColumns;
      for (int64_t input = 0; input < conv_.inputs; ++input) {
        out = std::copy_n(from + input * taps * kPanelColumns, kPanelColumns, out);
      }
    }
  }

  void gather_windows(Range pixels, int64_t group, float* windows) const {
    const int64_t inputs = conv_.inputs;
    for (int64_t i = 0; i < pixels.count; ++i, windows += format_.depth) {
      phase_.for_each_input(pixels.first + i, [&](int64_t tap, const float* channels) {
        if (channels == nullptr) {
          std::fill_n(windows + tap * inputs, inputs, 0.0F);
        } else {
          std::copy_n(channels + group * inputs, inputs, windows + tap * inputs);
        }
      });
    }
  }

  void run_task(Range slab, Range pixels, int thread) const {
    auto* windows = windows_.in<float>(call_.scratch, thread);
    auto* sums = sums_.in<float>(call_.scratch, thread);
    for (int64_t slot = 0; slot < slab.count; ++slot) {
      const int64_t strip = slab.first + slot;
      if (slot == 0 || strip % group_strips_ == 0) {
        gather_windows(pixels, strip / group_strips_, windows);
      }
      const Range columns = columns_of(strip);
      conv_.kernels.matmul.multiply_floats(
          {&format_, slab_.in(call_.scratch, slot), static_cast<int>(panel_count(columns.count))},
          windows, pixels.count, format_.depth, sums);
      for (int64_t i = 0; i < pixels.count; ++i) {
        conv_.kernels.add(sums + i * kStripColumns, conv_.bias(columns.first),
                          phase_.output(pixels.first + i) + columns.first, columns.count);
      }
    }
  }

  const Convolution& conv_;
  const ConvPhase& phase_;
  const Invocation& call_;
  kernels::PanelFormat format_;
  int64_t group_strips_;
  int64_t slab_strips_ = 0;
  int64_t task_pixels_ = 0;
  ScratchLayout::Slots slab_;
  ScratchLayout::Slots panel_;
  ScratchLayout::Slots windows_;
  ScratchLayout::Slots sums_;
};

// With one channel a group, channels rather than a group's outputs fill the vector lanes.
class DepthwiseStep final : public Step {
 public:
  explicit DepthwiseStep(Convolution conv)
      : conv_(std::move(conv)), weights_(conv_.filter->rows * conv_.filter->columns) {
    std::vector<float> row(conv_.filter->columns);
    for (int64_t channel = 0; channel < channels(); ++channel) {
      conv_.filter->read_row(channel, row);
      for (size_t tap = 0; tap < row.size(); ++tap) weights_[tap * channels() + channel] = row[tap];
    }
  }

  void run(const Invocation& call) const override {
    constexpr int64_t kProductsPerTask = 1 << 16;
    ConvPhase::for_each(conv_.op, call, [&](const ConvPhase& phase) {
      call.pool.run_ranges(phase.pixels(), kProductsPerTask / std::ssize(weights_),
                           [&](int64_t begin, int64_t end, int /*thread*/) {
                             for (int64_t pixel = begin; pixel < end; ++pixel)
                               compute(phase, pixel);
                           });
    });
  }

 private:
  [[nodiscard]] int64_t channels() const { return conv_.filter->rows; }

  void compute(const ConvPhase& phase, int64_t pixel) const {
    float* out = phase.output(pixel);
    std::fill_n(out, channels(), 0.0F);
    phase.for_each_input(pixel, [&](int64_t tap, const float* in) {
      if (in == nullptr) return;
      const float* weights = &weights_[phase.filter_tap(tap) * channels()];
      conv_.kernels.matmul.add_products(in, weights, out, channels());
    });
    conv_.kernels.add(out, conv_.bias(0), out, channels());
  }

  Convolution conv_;
  std::vector<float> weights_;  // [taps, channels].
};

}  // namespace

std::unique_ptr<Step> make_conv_step(const op::Conv2d& conv, Isa isa) {
  const auto filter = conv.transposed ? filter_by_outputs(conv) : conv.filter.weight;
  Convolution bound{conv, ProductKernels(isa), filter, filter->columns / taps_of(conv),
                    filter->rows / conv.groups};
  if (bound.inputs == 1 && bound.outputs == 1) {
    return std::make_unique<DepthwiseStep>(std::move(bound));
  }
  return make_step([bound = std::move(bound)](const Invocation& call) {
    ConvPhase::for_each(bound.op, call,
                        [&](const ConvPhase& phase) { PhaseProduct(bound, phase, call).run(); });
    bound.filter->release();
  });
}

}  // namespace minnow::cpu
