#include "base/base64.h"

#include <array>
#include <cstdint>

namespace minnow {
namespace {

constexpr std::string_view kAlphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

constexpr std::array<int8_t, 256> kValues = [] {
  std::array<int8_t, 256> values{};
  values.fill(-1);
  int8_t value = 0;
  for (const char digit : kAlphabet) values[static_cast<uint8_t>(digit)] = value++;
  return values;
}();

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

bool append_base64_decoded(std::string& out, std::string_view base64) {
  if (base64.size() % 4 != 0) return false;
  for (int pad = 0; pad < 2 && base64.ends_with('='); ++pad) base64.remove_suffix(1);
  unsigned bits = 0;
  int count = 0;
  for (const char digit : base64) {
    if (kValues[static_cast<uint8_t>(digit)] < 0) return false;
    bits = bits << 6 | kValues[static_cast<uint8_t>(digit)];
    count += 6;
    if (count < 8) continue;
    count -= 8;
    out += static_cast<char>(bits >> count);
  }
  return true;
}

}  // namespace minnow
