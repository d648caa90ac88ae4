#include "backends/cpu/linear/narrow_headers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/finite.h"
#include "base/half.h"

namespace minnow::cpu {
namespace {

// Trained models have a mean near 0.0015 in words, and their worst blocks reach 0.5.
constexpr double kMostMeanError = 0.005;
constexpr float kMostBlockError = 1;

// Keeps divisors away from zero.
constexpr float kLeastDivisor = 1e-30F;

// For |x| < 2^22. Unlike std::rint, compilers can vectorise it for any CPU.
float round_to_whole(float x) { return x + 0x1.8p23F - 0x1.8p23F; }

// Floats' magnitudes are ordered as their bits are, and compilers vectorise a maximum of integers.
float largest_size(const std::vector<float>& values) {
  auto largest = std::bit_cast<int32_t>(kLeastDivisor);
  for (const float value : values) {
    largest = std::max(largest, std::bit_cast<int32_t>(value) & INT32_MAX);
  }
  return std::bit_cast<float>(largest);
}

uint32_t bfloat_at_least(float x) { return (std::bit_cast<uint32_t>(x) + 0xFFFFU) >> 16; }

}  // namespace

void HeaderErrors::add(const HeaderErrors& more) {
  sum += more.sum;
  blocks += more.blocks;
  has_large = has_large || more.has_large;
}

bool HeaderErrors::are_small() const {
  return !has_large && sum <= kMostMeanError * static_cast<double>(blocks);
}

int middle_level(const Quantisation& how) {
  return how.levels.empty() ? 1 << (how.bits - 1) : std::ranges::max(how.levels) / 2 + 1;
}

HeaderNarrower::HeaderNarrower(const Matrix& matrix, const kernels::PanelFormat& format)
    : matrix_(matrix),
      format_(format),
      stored_(matrix.blocks_per_row() * (matrix.quantisation.has_offset ? 2 : 1)),
      scales_(matrix.blocks_per_row()),
      offsets_(scales_.size()),
      new_scales_(scales_.size()),
      new_offsets_(scales_.size()),
      words_(2 * scales_.size()) {}

bool HeaderNarrower::narrow(int64_t row) {
  const Quantisation& how = matrix_.quantisation;
  const int64_t row_bytes = std::ssize(stored_) * storage_size(how.scale_storage);
  read_floats(how.scale_storage, how.scales.data() + row * row_bytes, stored_);
  if (how.has_offset) {
    for (size_t i = 0; i < scales_.size(); ++i) {
      offsets_[i] = stored_[2 * i];
      scales_[i] = stored_[2 * i + 1];
    }
  } else {
    std::ranges::fill(offsets_, 0);
    scales_ = stored_;
  }
  const auto shift = static_cast<float>(int64_t{format_.zero} - how.zero);
  for (size_t i = 0; i < scales_.size(); ++i) offsets_[i] += shift * scales_[i];
  // A scale that is not finite has spoilt its offset too.
  if (!all_finite(offsets_)) return false;
  if (format_.header == kernels::HeaderCode::kWords) {
    round_to_words();
  } else {
    round_to_halves();
  }
  return true;
}

void HeaderNarrower::round_to_words() {
  constexpr float kMostScale = 255;
  constexpr float kMostWord = 127 * 256;
  constexpr float kMostSteps = 1024;
  const uint32_t unit_bits = bfloat_at_least(largest_size(scales_) / kMostScale);
  const float unit = bfloat_to_float(static_cast<uint16_t>(unit_bits));
  // Until the last loop, the new scales are counted in units, and the new offsets in steps.
  for (size_t i = 0; i < scales_.size(); ++i) {
    const float scale = round_to_whole(std::max(scales_[i], 0.0F) / unit);
    const float steps = offsets_[i] / std::max(scale * unit, kLeastDivisor);
    new_scales_[i] = scale;
    new_offsets_[i] = std::min(std::max(steps, -kMostSteps), kMostSteps);
  }
  lead_ = bfloat_at_least(largest_size(new_offsets_) / kMostWord) << 16 | unit_bits;
  const auto ratio = std::bit_cast<float>(lead_);
  for (size_t i = 0; i < scales_.size(); ++i) {
    // The scale is the word's low byte, so the offset can choose only the high one.
    const float scale = new_scales_[i];
    const float word = round_to_whole((new_offsets_[i] / ratio - scale) / 256) * 256 + scale;
    words_[i] = static_cast<uint16_t>(static_cast<int32_t>(word));
    new_scales_[i] = scale * unit;
    new_offsets_[i] = word * ratio * scale * unit;
  }
}

void HeaderNarrower::round_to_halves() {
  const size_t blocks = scales_.size();
  for (size_t i = 0; i < blocks; ++i) {
    words_[i] = float_to_half(scales_[i]);
    words_[blocks + i] = float_to_half(offsets_[i]);
    new_scales_[i] = half_to_float(words_[i]);
    new_offsets_[i] = half_to_float(words_[blocks + i]);
  }
}

HeaderErrors HeaderNarrower::measure(int64_t row) {
  if (!narrow(row)) return {.has_large = true};
  // Levels that are spread evenly have a variance of levels^2 / 12 about the middle one.
  const auto levels = static_cast<float>(2 * format_.zero);
  HeaderErrors errors{.blocks = std::ssize(scales_)};
  for (size_t i = 0; i < scales_.size(); ++i) {
    const float per_step = 1 / std::max(std::fabs(scales_[i]), kLeastDivisor);
    const float stretch = (new_scales_[i] - scales_[i]) * per_step * levels;
    const float move = (new_offsets_[i] - offsets_[i]) * per_step;
    const float error = stretch * stretch + 12 * move * move;
    errors.sum += error;
    errors.has_large |= !(error <= kMostBlockError);
  }
  return errors;
}

void HeaderNarrower::write(int64_t row, int column, std::byte* panel) {
  if (!narrow(row)) {
    throw Error(ErrorCode::kBadModel, "the matrix '{}' changed while it was packed", matrix_.name);
  }
  constexpr int kWordBytes = sizeof(uint16_t);
  const bool halves = format_.header == kernels::HeaderCode::kF16;
  if (!halves) std::memcpy(panel + column * sizeof lead_, &lead_, sizeof lead_);
  const int64_t blocks = std::ssize(scales_);
  for (int64_t i = 0; i < blocks; ++i) {
    std::byte* out = panel + format_.lead_bytes + i * format_.block_bytes + column * kWordBytes;
    std::memcpy(out, &words_[i], kWordBytes);
    if (halves) {
      std::memcpy(out + kernels::kPanelColumns * kWordBytes, &words_[blocks + i], kWordBytes);
    }
  }
}

}  // namespace minnow::cpu
