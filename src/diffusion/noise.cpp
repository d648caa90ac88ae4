#include "diffusion/noise.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/error.h"

namespace minnow::diffusion {
namespace {

using Wide = __uint128_t;

uint32_t fold(uint32_t value) { return value ^ (value >> 16); }

// A hash whose constant moves on with each call.
struct RunningHash {
  uint32_t constant;
  uint32_t multiplier;

  uint32_t operator()(uint32_t value) {
    value ^= constant;
    constant *= multiplier;
    return fold(value * constant);
  }
};

// NumPy's SeedSequence: spreads the seed's bits over 256.
std::array<uint64_t, 4> expand(std::span<const uint32_t> seed) {
  RunningHash hash{0x43B0D7E5, 0x931E8875};
  std::array<uint32_t, 4> pool{};
  for (size_t i = 0; i < pool.size(); ++i) pool[i] = hash(i < seed.size() ? seed[i] : 0);
  for (size_t from = 0; from < std::max(pool.size(), seed.size()); ++from) {
    for (size_t to = 0; to < pool.size(); ++to) {
      if (to == from) continue;
      const uint32_t source = from < pool.size() ? pool[from] : seed[from];
      pool[to] = fold(0xCA01F9DD * pool[to] - 0x4973F715 * hash(source));
    }
  }
  hash = {0x8B51F9DD, 0x58F38DED};
  std::array<uint64_t, 4> state{};
  for (size_t i = 0; i < 8; ++i) state[i / 2] |= uint64_t{hash(pool[i % 4])} << (i % 2 * 32);
  return state;
}

class Pcg64 {
 public:
  explicit Pcg64(const std::array<uint64_t, 4>& seed)
      : increment_((Wide{seed[2]} << 64 | seed[3]) * 2 + 1),
        state_((increment_ + (Wide{seed[0]} << 64 | seed[1])) * kMultiplier + increment_) {}

  uint32_t word() {
    half_left_ = !half_left_;
    if (!half_left_) return static_cast<uint32_t>(draw_ >> 32);
    state_ = state_ * kMultiplier + increment_;
    draw_ =
        std::rotr(static_cast<uint64_t>(state_ >> 64 ^ state_), static_cast<int>(state_ >> 122));
    return static_cast<uint32_t>(draw_);
  }

  float uniform() { return static_cast<float>(word() >> 8) * 0x1p-24F; }

 private:
  static constexpr Wide kMultiplier = Wide{0x2360ED051FC65DA4} << 64 | 0x4385DF649FCCF645;

  Wide increment_;
  Wide state_;
  uint64_t draw_ = 0;
  bool half_left_ = false;
};

double density(double x) { return std::exp(-x * x / 2); }

// The normal density covered by 256 strips of equal area.
class Ziggurat {
 public:
  Ziggurat() {
    std::array<double, 256> edge{};
    edge[255] = kTail;
    for (int i = 254; i > 0; --i) {
      edge[i] = std::sqrt(-2 * std::log(kArea / edge[i + 1] + density(edge[i + 1])));
    }
    edge[0] = kArea / density(kTail);
    for (int i = 0; i < 256; ++i) {
      const double inner = i == 0 ? kTail : i == 1 ? 0 : edge[i - 1];
      width_[i] = static_cast<float>(edge[i] * 0x1p-23);
      height_[i] = i == 0 ? 1 : static_cast<float>(density(edge[i]));
      surely_under_[i] = static_cast<uint32_t>(std::lround(0x1p23 * inner / edge[i]));
    }
  }

  float draw(Pcg64& random) const {
    for (;;) {
      const uint32_t bits = random.word();
      const uint32_t strip = bits & 255;
      const uint32_t along = bits >> 9;
      const float x =
          static_cast<float>(along) * width_[strip] * ((bits & 256) != 0 ? -1.0F : 1.0F);
      if (along < surely_under_[strip]) return x;
      if (strip == 0) return (along & 256) != 0 ? -draw_tail(random) : draw_tail(random);
      const float y = (height_[strip - 1] - height_[strip]) * random.uniform() + height_[strip];
      if (y < density(x)) return x;
    }
  }

 private:
  static constexpr double kTail = 3.6541528853610088;
  static constexpr double kArea = 0.004928673233974658;

  static float draw_tail(Pcg64& random) {
    for (;;) {
      const float x = -static_cast<float>(1 / kTail) * std::log1p(-random.uniform());
      const float y = -std::log1p(-random.uniform());
      if (y + y > x * x) return static_cast<float>(kTail) + x;
    }
  }

  std::array<float, 256> width_{};
  std::array<float, 256> height_{};
  std::array<uint32_t, 256> surely_under_{};
};

}  // namespace

Seed::Seed(uint64_t value) : words_{static_cast<uint32_t>(value)} {
  if (value >> 32 != 0) words_.push_back(static_cast<uint32_t>(value >> 32));
}

Seed Seed::parse(std::string_view digits) {
  if (digits.empty() || digits.size() > 1000 ||
      digits.find_first_not_of("0123456789") != std::string_view::npos) {
    throw Error(ErrorCode::kInvalidArgument, "a seed is a whole number of at least 0, not \"{}\"",
                digits.substr(0, 40));
  }
  Seed seed;
  for (const char digit : digits) seed.multiply_add(10, digit - '0');
  return seed;
}

void Seed::multiply_add(uint32_t factor, uint32_t addend) {
  uint64_t carry = addend;
  for (uint32_t& word : words_) {
    carry += uint64_t{word} * factor;
    word = static_cast<uint32_t>(carry);
    carry >>= 32;
  }
  if (carry != 0) words_.push_back(static_cast<uint32_t>(carry));
}

Seed Seed::next() const {
  Seed seed = *this;
  seed.multiply_add(1, 1);
  return seed;
}

Seed Seed::spawn(uint32_t key) const {
  constexpr size_t kPoolWords = 4;
  Seed seed = *this;
  seed.words_.resize(std::max(words_.size(), kPoolWords));
  seed.words_.push_back(key);
  return seed;
}

std::string Seed::to_string() const {
  std::string digits;
  for (std::vector<uint32_t> rest = words_; !rest.empty();) {
    uint64_t remainder = 0;
    for (auto word = rest.rbegin(); word != rest.rend(); ++word) {
      remainder = remainder << 32 | *word;
      *word = static_cast<uint32_t>(remainder / 10);
      remainder %= 10;
    }
    digits.insert(digits.begin(), static_cast<char>('0' + remainder));
    if (rest.back() == 0) rest.pop_back();
  }
  return digits;
}

std::vector<float> normal_noise(const Seed& seed, int64_t count) {
  static const Ziggurat ziggurat;
  Pcg64 random(expand(seed.words()));
  std::vector<float> noise(count);
  for (float& value : noise) value = ziggurat.draw(random);
  return noise;
}

}  // namespace minnow::diffusion
