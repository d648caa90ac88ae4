#include "image/data_url.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/base64.h"
#include "base/error.h"

namespace minnow::image {
namespace {

bool equals_lower(std::string_view text, std::string_view lower) {
  return text.size() == lower.size() && lower_case(text) == lower;
}

}  // namespace

std::string decode_base64(std::string_view text) {
  std::string standard;
  standard.reserve(text.size() + 3);
  standard = text;
  std::erase_if(standard, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  std::ranges::replace(standard, '-', '+');
  std::ranges::replace(standard, '_', '/');
  standard.append((4 - standard.size() % 4) % 4, '=');
  std::string bytes;
  bytes.reserve(standard.size() / 4 * 3);
  if (!append_base64_decoded(bytes, standard)) {
    throw Error(ErrorCode::kInvalidArgument, "the data is not valid base64");
  }
  return bytes;
}

bool is_data_url(std::string_view url) { return equals_lower(url.substr(0, 5), "data:"); }

std::string data_url_bytes(std::string_view url) {
  constexpr std::string_view kMark = ";base64";
  const size_t comma = url.find(',');
  if (!is_data_url(url) || comma == std::string_view::npos || comma < kMark.size() ||
      !equals_lower(url.substr(comma - kMark.size(), kMark.size()), kMark)) {
    throw Error(ErrorCode::kInvalidArgument, "expected a URL of the form data:TYPE;base64,DATA");
  }
  return decode_base64(url.substr(comma + 1));
}

std::string make_data_url(std::string_view media_type, std::string_view bytes) {
  return fmt::format("data:{};base64,{}", media_type, encode_base64(bytes));
}

}  // namespace minnow::image
