#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "base/error.h"

namespace minnow::gguf {

/// Reads little-endian values in order. Passing the end throws kBadModel, naming no file.
class Cursor {
 public:
  explicit Cursor(std::span<const std::byte> bytes) : bytes_(bytes) {}

  [[nodiscard]] int64_t offset() const { return static_cast<int64_t>(at_); }

  /// Throws unless `count` things of at least `size` bytes could follow.
  void expect(uint64_t count, size_t size) const {
    if (count > (bytes_.size() - at_) / size) {
      throw Error(ErrorCode::kBadModel,
                  "its header is truncated or damaged at byte {}; download it again", at_);
    }
  }

  const std::byte* take(uint64_t count, size_t size = 1) {
    expect(count, size);
    const std::byte* start = bytes_.data() + at_;
    at_ += count * size;
    return start;
  }

  template <typename T>
  T number() {
    T value{};
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  std::string_view text() {
    const auto size = number<uint64_t>();
    return {reinterpret_cast<const char*>(take(size)), static_cast<size_t>(size)};
  }

 private:
  std::span<const std::byte> bytes_;
  size_t at_ = 0;
};

}  // namespace minnow::gguf
