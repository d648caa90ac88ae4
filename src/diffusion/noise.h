#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace minnow::diffusion {

/// A whole number of any size, not negative, as NumPy's seeds are.
class Seed {
 public:
  Seed(uint64_t value = 0);
  /// Throws kInvalidArgument unless `digits` is 1 to 1,000 decimal digits.
  [[nodiscard]] static Seed parse(std::string_view digits);

  /// The seed that is one greater.
  [[nodiscard]] Seed next() const;
  /// Another stream for each `key`: that of NumPy's `SeedSequence(seed, spawn_key=[key])`.
  [[nodiscard]] Seed spawn(uint32_t key) const;
  [[nodiscard]] std::string to_string() const;
  /// Least significant first; there is at least one.
  [[nodiscard]] std::span<const uint32_t> words() const { return words_; }

 private:
  void multiply_add(uint32_t factor, uint32_t addend);

  std::vector<uint32_t> words_;
};

/// The values of NumPy's `default_rng(seed).standard_normal(count, dtype=float32)`.
[[nodiscard]] std::vector<float> normal_noise(const Seed& seed, int64_t count);

}  // namespace minnow::diffusion
