#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct crypto_generichash_blake2b_state;

namespace minnow {

/// A cryptographic hash, BLAKE2b-256. Nobody can make two contents that share one, so it can stand
/// for what an untrusted client has sent.
using ContentId = std::array<uint8_t, 32>;

/// Hashes the concatenation of what it is given.
class ContentHasher {
 public:
  ContentHasher();
  ~ContentHasher();
  ContentHasher(const ContentHasher&) = delete;
  ContentHasher& operator=(const ContentHasher&) = delete;

  ContentHasher& add(std::span<const std::byte> bytes);
  ContentHasher& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }

  /// Nothing may be added afterwards.
  [[nodiscard]] ContentId finish();

 private:
  std::unique_ptr<crypto_generichash_blake2b_state> state_;
};

/// 64 lower-case digits.
[[nodiscard]] std::string to_hex(const ContentId& id);

}  // namespace minnow
