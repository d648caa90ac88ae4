#include "image/data_url.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>

#include "base/error.h"

namespace minnow::image {
namespace {

constexpr std::string_view kAlphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr uint8_t kInvalid = 255;
constexpr uint8_t kSkipped = 254;

constexpr std::array<uint8_t, 256> kDigits = [] {
  std::array<uint8_t, 256> digits{};
  digits.fill(kInvalid);
  for (size_t i = 0; i < kAlphabet.size(); ++i) digits[kAlphabet[i]] = static_cast<uint8_t>(i);
  digits['-'] = digits['+'];
  digits['_'] = digits['/'];
  for (const char c : {'=', ' ', '\t', '\r', '\n'}) digits[c] = kSkipped;
  return digits;
}();

bool equals_lower(std::string_view text, std::string_view lower) {
  return std::ranges::equal(text, lower,
                            [](unsigned char a, char b) { return std::tolower(a) == b; });
}

}  // namespace

std::string encode_base64(std::string_view bytes) {
  std::string text;
  text.reserve((bytes.size() + 2) / 3 * 4);
  uint32_t pending = 0;
  int bits = 0;
  for (const unsigned char byte : bytes) {
    pending = pending << 8 | byte;
    for (bits += 8; bits >= 6; bits -= 6) text += kAlphabet[pending >> (bits - 6) & 63];
  }
  if (bits > 0) text += kAlphabet[pending << (6 - bits) & 63];
  text.append((4 - text.size() % 4) % 4, '=');
  return text;
}

std::string decode_base64(std::string_view text) {
  std::string bytes;
  bytes.reserve(text.size() / 4 * 3);
  uint32_t pending = 0;
  int bits = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const uint8_t digit = kDigits[static_cast<unsigned char>(text[i])];
    if (digit == kSkipped) continue;
    if (digit == kInvalid) {
      throw Error(ErrorCode::kInvalidArgument, "invalid base64 at character {}", i + 1);
    }
    pending = pending << 6 | digit;
    bits += 6;
    if (bits >= 8) {
      bits -= 8;
      bytes += static_cast<char>(pending >> bits);
    }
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
