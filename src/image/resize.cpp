// Separable resampling in fixed point: across, then down, rounding to 8 bits after each. Vision
// models were trained on pictures resized in this way.

#include <algorithm>
#include <cmath>

#include "image/image.h"

namespace minnow::image {
namespace {

constexpr int kFractionBits = 22;
constexpr int32_t kHalf = 1 << (kFractionBits - 1);

/// The source pixels that make one output pixel, along one axis.
struct Window {
  int first = 0;
  std::vector<int32_t> weights;
};

/// Keys' cubic convolution kernel.
double cubic(double distance) {
  constexpr double kSharpness = -0.5;
  const double x = std::abs(distance);
  if (x < 1) return ((kSharpness + 2) * x - (kSharpness + 3)) * x * x + 1;
  if (x < 2) return (((x - 5) * x + 8) * x - 4) * kSharpness;
  return 0;
}

int round_half_away(double value) {
  return static_cast<int>(std::trunc(value + std::copysign(0.5, value)));
}

std::vector<Window> make_windows(int from, int to) {
  const double scale = static_cast<double>(from) / to;
  const double spread = std::max(scale, 1.0);
  std::vector<Window> windows(to);
  std::vector<double> taps;
  for (int i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * scale;
    const int first = std::max(round_half_away(centre - 2 * spread), 0);
    const int end = std::min(round_half_away(centre + 2 * spread), from);
    double sum = 0;
    taps.clear();
    for (int x = first; x < end; ++x) {
      taps.push_back(cubic((x - centre + 0.5) * (1 / spread)));
      sum += taps.back();
    }
    windows[i].first = first;
    for (const double tap : taps) {
      windows[i].weights.push_back(round_half_away(tap / sum * (1 << kFractionBits)));
    }
  }
  return windows;
}

uint8_t to_byte(int32_t sum) {
  return static_cast<uint8_t>(std::clamp(sum >> kFractionBits, 0, 255));
}

Image resize_across(const Image& image, int width) {
  const std::vector<Window> windows = make_windows(image.width, width);
  const size_t channels = image.channels;
  Image result = make_image(width, image.height, image.channels);
  for (int y = 0; y < image.height; ++y) {
    uint8_t* out = result.row(y);
    for (const Window& window : windows) {
      const uint8_t* in = image.row(y) + window.first * channels;
      for (size_t c = 0; c < channels; ++c) {
        int32_t sum = kHalf;
        for (size_t k = 0; k < window.weights.size(); ++k) {
          sum += in[k * channels + c] * window.weights[k];
        }
        *out++ = to_byte(sum);
      }
    }
  }
  return result;
}

Image resize_down(const Image& image, int height) {
  const std::vector<Window> windows = make_windows(image.height, height);
  Image result = make_image(image.width, height, image.channels);
  std::vector<int32_t> sums(image.stride());
  for (int y = 0; y < height; ++y) {
    std::ranges::fill(sums, kHalf);
    int source = windows[y].first;
    for (const int32_t weight : windows[y].weights) {
      const uint8_t* in = image.row(source++);
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += in[i] * weight;
    }
    std::ranges::transform(sums, result.row(y), to_byte);
  }
  return result;
}

}  // namespace

Image resize(const Image& image, int width, int height) {
  validate(image);
  validate_size(width, height);
  if (width == image.width) return height == image.height ? image : resize_down(image, height);
  if (height == image.height) return resize_across(image, width);
  return resize_down(resize_across(image, width), height);
}

}  // namespace minnow::image
