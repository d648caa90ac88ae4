// Separable resampling in fixed point, rounding to 8 bits after each pass. Vision models were
// trained on pictures resized in this way.

#include "image/scaler.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/error.h"

namespace minnow::image {
namespace {

constexpr int kFractionBits = 22;
constexpr int32_t kHalf = 1 << (kFractionBits - 1);

/// Keys' cubic convolution kernel.
double cubic(double distance) {
  constexpr double kSharpness = -0.5;
  const double x = std::abs(distance);
  if (x < 1) return ((kSharpness + 2) * x - (kSharpness + 3)) * x * x + 1;
  if (x < 2) return (((x - 5) * x + 8) * x - 4) * kSharpness;
  return 0;
}

double triangle(double distance) { return std::max(1 - std::abs(distance), 0.0); }

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

double lanczos(double distance) {
  return std::abs(distance) < 3 ? sinc(distance) * sinc(distance / 3) : 0;
}

struct Kernel {
  double (*weight)(double distance);
  double reach;  // In pixels, when nothing shrinks.
};

Kernel kernel_of(Filter filter) {
  if (filter == Filter::kBilinear) return {triangle, 1};
  return filter == Filter::kBicubic ? Kernel{cubic, 2} : Kernel{lanczos, 3};
}

// Pillow goes across first, unless the height loses over twice as many pixels as the width.
bool goes_down_first(Size from, Size to, bool lies_on_side) {
  int lost_across = from.width - to.width;
  int lost_down = from.height - to.height;
  if (lies_on_side) std::swap(lost_across, lost_down);
  return (lost_down > 0 && lost_down > 2 * lost_across) != lies_on_side;
}

int round_half_away(double value) {
  return static_cast<int>(std::trunc(value + std::copysign(0.5, value)));
}

uint8_t to_byte(int32_t sum) {
  return static_cast<uint8_t>(std::clamp(sum >> kFractionBits, 0, 255));
}

}  // namespace

Scaler::Scaler(Size from, Scaling to, int channels, bool lies_on_side)
    : order_(goes_down_first(from, to.size, lies_on_side) ? Order::kDownFirst
                                                          : Order::kAcrossFirst),
      result_(make_image(to.size.width, to.size.height, channels)),
      across_(make_windows(from.width, to.size.width, to.filter)),
      down_(make_windows(from.height, to.size.height, to.filter)),
      between_(static_cast<size_t>(order_ == Order::kAcrossFirst ? to.size.width : from.width) *
               channels) {}

std::vector<Scaler::Window> Scaler::make_windows(int from, int to, Filter filter) {
  const Kernel kernel = kernel_of(filter);
  const double scale = static_cast<double>(from) / to;
  const double spread = std::max(scale, 1.0);
  std::vector<Window> windows(to);
  std::vector<double> taps;
  for (int i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * scale;
    const int first = std::max(round_half_away(centre - kernel.reach * spread), 0);
    const int end = std::min(round_half_away(centre + kernel.reach * spread), from);
    double sum = 0;
    taps.clear();
    for (int x = first; x < end; ++x) {
      taps.push_back(kernel.weight((x - centre + 0.5) * (1 / spread)));
      sum += taps.back();
    }
    windows[i].first = first;
    for (const double tap : taps) {
      windows[i].weights.push_back(round_half_away(tap / sum * (1 << kFractionBits)));
    }
  }
  return windows;
}

void Scaler::add(const Image& rows) {
  for (int y = 0; y < rows.height; ++y) {
    if (order_ == Order::kAcrossFirst) scale_across(rows.row(y), between_.data());
    add_down(order_ == Order::kAcrossFirst ? between_.data() : rows.row(y));
  }
}

Image Scaler::finish() {
  MINNOW_ASSERT(rows_done_ == result_.height);
  return std::move(result_);
}

void Scaler::scale_across(const uint8_t* row, uint8_t* out) const {
  const size_t channels = result_.channels;
  for (const Window& window : across_) {
    const uint8_t* in = row + window.first * channels;
    const int32_t* weights = window.weights.data();
    const size_t taps = window.weights.size();
    for (size_t c = 0; c < channels; ++c) {
      int32_t sum = kHalf;
      for (size_t k = 0; k < taps; ++k) sum += in[k * channels + c] * weights[k];
      *out++ = to_byte(sum);
    }
  }
}

void Scaler::add_down(const uint8_t* row) {
  const int source = rows_added_++;
  const size_t count = between_.size();
  for (int y = rows_done_; y < result_.height && down_[y].first <= source; ++y) {
    if (down_[y].first == source) sums_.emplace_back(count, kHalf);
    const int32_t weight = down_[y].weights[source - down_[y].first];
    int32_t* sums = sums_[y - rows_done_].data();
    for (size_t i = 0; i < count; ++i) sums[i] += row[i] * weight;
  }
  while (!sums_.empty() &&
         down_[rows_done_].first + std::ssize(down_[rows_done_].weights) == rows_added_) {
    uint8_t* out = result_.row(rows_done_++);
    std::ranges::transform(sums_.front(), order_ == Order::kAcrossFirst ? out : between_.data(),
                           to_byte);
    if (order_ == Order::kDownFirst) scale_across(between_.data(), out);
    sums_.pop_front();
  }
}

Image resize(const Image& image, int width, int height, Filter filter) {
  validate(image);
  if (width == image.width && height == image.height) return image;
  Scaler scaler({image.width, image.height}, {{width, height}, filter}, image.channels);
  scaler.add(image);
  return scaler.finish();
}

}  // namespace minnow::image
