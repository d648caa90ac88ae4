#include "base/content_id.h"

#include <fmt/ranges.h>
#include <sodium.h>

#include "base/error.h"

namespace minnow {

ContentHasher::ContentHasher() : state_(std::make_unique<crypto_generichash_blake2b_state>()) {
  static const int kStarted = sodium_init();  // It picks the code for this CPU.
  MINNOW_ASSERT(kStarted >= 0);
  crypto_generichash_blake2b_init(state_.get(), nullptr, 0, sizeof(ContentId));
}

ContentHasher::~ContentHasher() = default;

ContentHasher& ContentHasher::add(std::span<const std::byte> bytes) {
  crypto_generichash_blake2b_update(state_.get(), reinterpret_cast<const uint8_t*>(bytes.data()),
                                    bytes.size());
  return *this;
}

ContentId ContentHasher::finish() {
  ContentId id{};
  crypto_generichash_blake2b_final(state_.get(), id.data(), id.size());
  return id;
}

std::string to_hex(const ContentId& id) { return fmt::format("{:02x}", fmt::join(id, "")); }

}  // namespace minnow
