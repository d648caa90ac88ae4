#include "diffusion/preview.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "diffusion/noise.h"

namespace minnow::diffusion {
namespace {

constexpr Grid kSampleGrid{16, 16};
// An early estimate is a blur, which spans few directions. Noise lets the fit see the others.
constexpr float kSampleNoise = 0.5F;
// Relative to the mean square of the latents. It keeps the equations solvable for any sample.
constexpr double kRidge = 1e-4;

using Equations = std::vector<std::vector<double>>;

// Gauss-Jordan elimination. The left square is positive definite, so it needs no pivoting.
void solve(Equations& rows) {
  for (size_t pivot = 0; pivot < rows.size(); ++pivot) {
    const double divisor = rows[pivot][pivot];
    for (double& entry : rows[pivot]) entry /= divisor;
    for (size_t row = 0; row < rows.size(); ++row) {
      if (row == pivot) continue;
      const double factor = rows[row][pivot];
      for (size_t i = pivot; i < rows[row].size(); ++i) rows[row][i] -= factor * rows[pivot][i];
    }
  }
}

std::array<double, 3> mean_colour(const image::Image& rgb, int64_t latent_pixel) {
  const int64_t across = rgb.width / kLatentScale;
  std::array<double, 3> mean{};
  for (int64_t y = 0; y < kLatentScale; ++y) {
    const uint8_t* line = rgb.row(static_cast<int>(latent_pixel / across * kLatentScale + y)) +
                          latent_pixel % across * kLatentScale * 3;
    for (int64_t i = 0; i < kLatentScale * 3; ++i) {
      mean[i % 3] += static_cast<double>(line[i]) / (kLatentScale * kLatentScale);
    }
  }
  return mean;
}

}  // namespace

Previewer::Previewer(std::span<const float> latents, const image::Image& picture) {
  const image::Image rgb = image::over_white(picture);
  const int64_t pixels = int64_t{rgb.width} * rgb.height / (kLatentScale * kLatentScale);
  MINNOW_ASSERT(pixels > 0 && std::ssize(latents) % pixels == 0);
  const size_t channels = latents.size() / pixels;
  const size_t unknowns = channels + 1;
  Equations equations(unknowns, std::vector<double>(unknowns + 3));
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const auto given = latents.subspan(pixel * channels, channels);
    std::vector<double> sample(given.begin(), given.end());
    sample.push_back(1);
    for (const double colour : mean_colour(rgb, pixel)) sample.push_back(colour);
    for (size_t row = 0; row < unknowns; ++row) {
      for (size_t i = 0; i < sample.size(); ++i) equations[row][i] += sample[row] * sample[i];
    }
  }
  double trace = 0;
  for (size_t row = 0; row < unknowns; ++row) trace += equations[row][row];
  for (size_t row = 0; row < channels; ++row) {
    equations[row][row] += kRidge * trace / static_cast<double>(unknowns);
  }
  solve(equations);
  for (const std::vector<double>& row : equations) {
    colours_.push_back({row[unknowns], row[unknowns + 1], row[unknowns + 2]});
  }
}

Previewer Previewer::fit(const Decoder& decoder, std::span<const float> estimate, const Grid& grid,
                         const CancelToken* cancel) {
  const int64_t channels = std::ssize(estimate) / grid.pixels();
  std::vector<float> sample = normal_noise(0, kSampleGrid.pixels() * channels);
  for (int64_t pixel = 0; pixel < kSampleGrid.pixels(); ++pixel) {
    const int64_t y = pixel / kSampleGrid.width * grid.height / kSampleGrid.height;
    const int64_t x = pixel % kSampleGrid.width * grid.width / kSampleGrid.width;
    for (int64_t channel = 0; channel < channels; ++channel) {
      float& value = sample[pixel * channels + channel];
      value = kSampleNoise * value + estimate[(y * grid.width + x) * channels + channel];
    }
  }
  return {sample, decoder.decode(sample, kSampleGrid, {.cancel = cancel})};
}

image::Image Previewer::draw(std::span<const float> latents, const Grid& grid) const {
  const size_t channels = colours_.size() - 1;
  MINNOW_ASSERT(latents.size() == grid.pixels() * channels);
  image::Image picture = image::make_image(grid.width, grid.height);
  for (size_t i = 0; i < picture.pixels.size(); ++i) {
    double colour = colours_[channels][i % 3];
    for (size_t channel = 0; channel < channels; ++channel) {
      colour += colours_[channel][i % 3] * latents[i / 3 * channels + channel];
    }
    picture.pixels[i] = static_cast<uint8_t>(std::fmin(std::fmax(std::round(colour), 0), 255));
  }
  return picture;
}

}  // namespace minnow::diffusion
