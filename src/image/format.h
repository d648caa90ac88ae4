#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace minnow::image {

constexpr int64_t kMaxFileBytes = int64_t{256} << 20;

/// Those that Minnow writes.
enum class Format { kPng, kJpeg, kWebp };

/// For "png", "jpg", "jpeg" or "webp" in any case, with or without a leading dot.
[[nodiscard]] std::optional<Format> format_named(std::string_view name);

[[nodiscard]] std::string_view media_type(Format format);

}  // namespace minnow::image
