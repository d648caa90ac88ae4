#include "image/format.h"

#include <string>
#include "base/ascii.h"

namespace minnow::image {

std::optional<Format> format_named(std::string_view name) {
  const std::string lower = lower_case(name.starts_with('.') ? name.substr(1) : name);
  if (lower == "png") return Format::kPng;
  if (lower == "jpg" || lower == "jpeg") return Format::kJpeg;
  if (lower == "webp") return Format::kWebp;
  return std::nullopt;
}

std::string_view media_type(Format format) {
  if (format == Format::kJpeg) return "image/jpeg";
  return format == Format::kPng ? "image/png" : "image/webp";
}

}  // namespace minnow::image
