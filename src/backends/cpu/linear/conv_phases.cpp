#include "backends/cpu/linear/conv_phases.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"

namespace minnow::cpu {

ConvPhase::Axis ConvPhase::make_axis(const op::Conv2d& conv, const Invocation& call, int axis,
                                     int64_t phase) {
  const int64_t kernel = conv.window.kernel[axis];
  const int64_t stride = conv.window.stride[axis];
  const int64_t dilation = conv.window.dilation[axis];
  const int64_t pad = conv.window.pad_before[axis].evaluate(call.symbols);
  const int64_t outputs = call.output().extents[axis + 1];
  if (!conv.transposed) {
    return {.outputs = outputs,
            .taps = kernel,
            .first_input = -pad,
            .input_per_output = stride,
            .input_per_tap = dilation};
  }
  // Tap k carries input i to output i * stride + k * dilation - pad.
  int64_t first = 0;
  while (first < kernel && (phase + pad - first * dilation) % stride != 0) ++first;
  const int64_t common = std::gcd(stride, dilation);
  return {.outputs = ceil_div(outputs - phase, stride),
          .first_output = phase,
          .output_step = stride,
          .taps = ceil_div(kernel - first, stride / common),
          .first_tap = first,
          .tap_step = stride / common,
          .first_input = (phase + pad - first * dilation) / stride,
          .input_per_tap = -dilation / common};
}

void ConvPhase::for_each(const op::Conv2d& conv, const Invocation& call,
                         FunctionRef<void(const ConvPhase&)> visit) {
  const auto count = [&](int axis) {
    return conv.transposed ? std::min(conv.window.stride[axis], call.output().extents[axis + 1])
                           : 1;
  };
  ConvPhase phase;
  phase.in_ = &call.input();
  phase.out_ = &call.output();
  phase.kernel_width_ = conv.window.kernel[1];
  for (int64_t y = 0; y < count(0); ++y) {
    phase.y_ = make_axis(conv, call, 0, y);
    for (int64_t x = 0; x < count(1); ++x) {
      phase.x_ = make_axis(conv, call, 1, x);
      visit(phase);
    }
  }
}

}  // namespace minnow::cpu
