#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backends/cpu/plain/plain_ops.h"
#include "backends/cpu/strided_loop.h"
#include "base/error.h"

namespace minnow::cpu::plain {
namespace {

struct Pixel {
  int64_t item = 0;
  int64_t y = 0;
  int64_t x = 0;
};

// Calls `visit(pixel, its channels)` for each pixel of the output, on all threads.
template <typename Visit>
void for_each_pixel(const Invocation& call, const Visit& visit) {
  const Tensor& out = call.output();
  const int64_t height = out.extents[1];
  const int64_t width = out.extents[2];
  const int64_t channels = out.extents[3];
  const auto visit_range = [&](int64_t begin, int64_t end, int /*thread*/) {
    Pixel pixel{begin / width / height, begin / width % height, begin % width};
    for (int64_t at = begin; at < end; ++at) {
      visit(pixel, out.as() + at * channels);
      if (++pixel.x < width) continue;
      pixel.x = 0;
      if (++pixel.y == height) pixel = {pixel.item + 1, 0, 0};
    }
  };
  call.pool.run_ranges(out.elements / channels, kTileElements / channels, visit_range);
}

const float* channels_at(const Tensor& in, const Pixel& pixel) {
  return in.as() +
         ((pixel.item * in.extents[1] + pixel.y) * in.extents[2] + pixel.x) * in.extents[3];
}

// A window at the sizes of one pass.
class PlacedWindow {
 public:
  PlacedWindow(const Window& window, const Invocation& call)
      : window_(window),
        in_(call.input()),
        before_{window.pad_before[0].evaluate(call.symbols),
                window.pad_before[1].evaluate(call.symbols)} {}

  [[nodiscard]] int64_t taps() const { return window_.kernel[0] * window_.kernel[1]; }

  /// Calls `visit(tap, channels)` for each tap of an output pixel that falls inside the input.
  template <typename Visit>
  void for_each_tap(const Pixel& pixel, const Visit& visit) const {
    for (int64_t row = 0; row < window_.kernel[0]; ++row) {
      const int64_t y = pixel.y * window_.stride[0] - before_[0] + row * window_.dilation[0];
      if (y < 0 || y >= in_.extents[1]) continue;
      for (int64_t column = 0; column < window_.kernel[1]; ++column) {
        const int64_t x = pixel.x * window_.stride[1] - before_[1] + column * window_.dilation[1];
        if (x < 0 || x >= in_.extents[2]) continue;
        visit(row * window_.kernel[1] + column, channels_at(in_, {pixel.item, y, x}));
      }
    }
  }

 private:
  const Window& window_;
  const Tensor& in_;
  std::array<int64_t, 2> before_;
};

float cubic_weight(float distance, float a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return ((distance - 5) * distance + 8) * distance * a - 4 * a;
}

float source_position(op::Resize::Grid grid, int64_t at, int64_t from, int64_t to) {
  if (grid == op::Resize::Grid::kAlignCorners) {
    return to == 1 ? 0 : at * (static_cast<float>(from - 1) / static_cast<float>(to - 1));
  }
  const float scale = static_cast<float>(from) / static_cast<float>(to);
  return at * scale + (grid == op::Resize::Grid::kHalfPixel ? 0.5F * scale - 0.5F : 0);
}

}  // namespace

Taps find_taps(const op::Resize& options, int64_t at, int64_t from, int64_t to) {
  using enum op::Resize::Filter;
  // Halves round down, even when the position is a little off.
  constexpr float kAlmostHalf = 0.499F;
  const float position = source_position(options.grid, at, from, to);
  const float floor = std::floor(position + (options.filter == kNearestRound ? kAlmostHalf : 0));
  const float fraction = position - floor;
  Taps taps;
  if (options.filter == kLinear) {
    taps = {2, {}, {1 - fraction, fraction}};
  } else if (options.filter == kCubic) {
    taps.count = 4;
    for (int i = 0; i < 4; ++i) {
      taps.weight[i] = cubic_weight(std::abs(fraction + 1 - i), options.cubic_coefficient);
    }
  }
  const int64_t first = static_cast<int64_t>(floor) - (options.filter == kCubic ? 1 : 0);
  for (int i = 0; i < taps.count; ++i) taps.index[i] = std::clamp<int64_t>(first + i, 0, from - 1);
  return taps;
}

void unfold(const op::Unfold& options, const Invocation& call) {
  const PlacedWindow window(options.window, call);
  const int64_t channels = call.input().extents[3];
  const int64_t taps = window.taps();
  for_each_pixel(call, [&](const Pixel& pixel, float* out) {
    std::fill_n(out, channels * taps, 0.0F);
    window.for_each_tap(pixel, [&](int64_t tap, const float* in) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        out[channel * taps + tap] = in[channel];
      }
    });
  });
}

void pool(const op::Pool& options, const kernels::VectorKernels& vector, const Invocation& call) {
  const PlacedWindow window(options.window, call);
  const int64_t channels = call.input().extents[3];
  const bool is_mean = options.fn == ReduceFn::kMean;
  for_each_pixel(call, [&](const Pixel& pixel, float* out) {
    std::fill_n(out, channels, is_mean ? 0 : -std::numeric_limits<float>::infinity());
    int64_t inside = 0;
    window.for_each_tap(pixel, [&](int64_t /*tap*/, const float* in) {
      vector.binary(is_mean ? BinaryFn::kAdd : BinaryFn::kMax, out, 1, in, 1, out, channels);
      ++inside;
    });
    if (!is_mean || inside == 0) return;
    const auto count = static_cast<float>(options.count_padding ? window.taps() : inside);
    vector.binary(BinaryFn::kDiv, out, 1, &count, 0, out, channels);
  });
}

void resize(const op::Resize& options, const Invocation& call) {
  const Tensor& in = call.input();
  const Tensor& result = call.output();
  if (in.elements == 0) throw Error(ErrorCode::kBadModel, "an empty picture cannot be resized");
  const int64_t channels = in.extents[3];
  call.scratch.ensure((result.extents[1] + result.extents[2]) * sizeof(Taps));
  Taps* row_taps = call.scratch.as<Taps>();
  Taps* column_taps = row_taps + result.extents[1];
  for (const int axis : {1, 2}) {
    for (int64_t at = 0; at < result.extents[axis]; ++at) {
      (axis == 1 ? row_taps : column_taps)[at] =
          find_taps(options, at, in.extents[axis], result.extents[axis]);
    }
  }
  for_each_pixel(call, [&](const Pixel& pixel, float* out) {
    const Taps& rows = row_taps[pixel.y];
    const Taps& columns = column_taps[pixel.x];
    if (rows.count == 1) {
      std::copy_n(channels_at(in, {pixel.item, rows.index[0], columns.index[0]}), channels, out);
      return;
    }
    std::fill_n(out, channels, 0.0F);
    for (int i = 0; i < rows.count; ++i) {
      for (int j = 0; j < columns.count; ++j) {
        const float* source = channels_at(in, {pixel.item, rows.index[i], columns.index[j]});
        const float weight = rows.weight[i] * columns.weight[j];
        for (int64_t channel = 0; channel < channels; ++channel) {
          out[channel] += weight * source[channel];
        }
      }
    }
  });
}

}  // namespace minnow::cpu::plain
