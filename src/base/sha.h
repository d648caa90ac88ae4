#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace minnow {

/// A hash from the library that the port has for TLS: `sha/` holds those that are not the system's.
/// Only builds with the hub have it.
class Sha {
 public:
  enum class Kind : uint8_t { kSha1, kSha256 };

  explicit Sha(Kind kind);

  void add(std::string_view bytes);
  /// Call it once.
  [[nodiscard]] std::vector<uint8_t> finish();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace minnow
