#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/step.h"
#include "base/function_ref.h"

namespace minnow::cpu {

/// The output pixels of a convolution that use the same taps of its filter. An ordinary convolution
/// is one phase, and a transposed one has a phase for each position within its stride.
class ConvPhase {
 public:
  /// Visits the phases that have pixels.
  static void for_each(const op::Conv2d& conv, const Invocation& call,
                       FunctionRef<void(const ConvPhase&)> visit);

  [[nodiscard]] int64_t pixels() const { return in_->extents[0] * y_.outputs * x_.outputs; }
  [[nodiscard]] int64_t taps() const { return y_.taps * x_.taps; }

  /// The place of one of the phase's taps in the filter's [y, x].
  [[nodiscard]] int64_t filter_tap(int64_t tap) const {
    return y_.filter_tap(tap / x_.taps) * kernel_width_ + x_.filter_tap(tap % x_.taps);
  }

  /// The channels of one of the phase's pixels.
  [[nodiscard]] float* output(int64_t pixel) const {
    const auto [batch, y, x] = locate(pixel);
    const int64_t row = batch * out_->extents[1] + y_.output(y);
    return out_->as<float>() + (row * out_->extents[2] + x_.output(x)) * out_->extents[3];
  }

  /// Calls `visit(tap, channels)` for each tap of a pixel; `channels` is null in the padding.
  template <typename Visit>
  void for_each_input(int64_t pixel, const Visit& visit) const {
    const auto [batch, y, x] = locate(pixel);
    const int64_t height = in_->extents[1];
    const int64_t width = in_->extents[2];
    for (int64_t i = 0; i < y_.taps; ++i) {
      const int64_t row = y_.input(y, i);
      for (int64_t j = 0; j < x_.taps; ++j) {
        const int64_t column = x_.input(x, j);
        const bool inside = row >= 0 && row < height && column >= 0 && column < width;
        const int64_t at = inside ? ((batch * height + row) * width + column) * in_->extents[3] : 0;
        visit(i * x_.taps + j, inside ? in_->as<const float>() + at : nullptr);
      }
    }
  }

 private:
  struct Axis {
    int64_t outputs = 0;
    int64_t first_output = 0;
    int64_t output_step = 1;
    int64_t taps = 0;
    int64_t first_tap = 0;
    int64_t tap_step = 1;
    int64_t first_input = 0;
    int64_t input_per_output = 1;
    int64_t input_per_tap = 1;

    [[nodiscard]] int64_t output(int64_t i) const { return first_output + i * output_step; }
    [[nodiscard]] int64_t filter_tap(int64_t tap) const { return first_tap + tap * tap_step; }
    [[nodiscard]] int64_t input(int64_t i, int64_t tap) const {
      return first_input + i * input_per_output + tap * input_per_tap;
    }
  };

  static Axis make_axis(const op::Conv2d& conv, const Invocation& call, int axis, int64_t phase);

  [[nodiscard]] std::array<int64_t, 3> locate(int64_t pixel) const {
    const int64_t row = pixel / x_.outputs;
    return {row / y_.outputs, row % y_.outputs, pixel % x_.outputs};
  }

  const Tensor* in_ = nullptr;
  const Tensor* out_ = nullptr;
  int64_t kernel_width_ = 0;
  Axis y_;
  Axis x_;
};

}  // namespace minnow::cpu
