#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace minnow {

/// A 64-bit hash for cache keys and damage checks. Its values are stored in files, so they must
/// never change. It is no defence against an adversary. Chain calls through `seed`.
[[nodiscard]] uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed = 0);

[[nodiscard]] inline uint64_t hash_text(std::string_view text, uint64_t seed = 0) {
  return hash_bytes(std::as_bytes(std::span(text)), seed);
}

[[nodiscard]] inline uint64_t hash_number(uint64_t number, uint64_t seed = 0) {
  return hash_bytes(std::as_bytes(std::span(&number, 1)), seed);
}

}  // namespace minnow
