#include "text/tokenizer/spelling.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cstdint>

namespace minnow::text {
namespace {

struct ByteAlphabet {
  std::array<uint16_t, 256> code_of{};
  std::array<int16_t, 256 + 68> byte_of{};  // -1 for a code that is not in the alphabet.
};

constexpr ByteAlphabet kAlphabet = [] {
  ByteAlphabet alphabet;
  alphabet.byte_of.fill(-1);
  uint16_t spare = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    alphabet.code_of[byte] = printable ? byte : spare++;
    alphabet.byte_of[alphabet.code_of[byte]] = byte;
  }
  return alphabet;
}();

}  // namespace

void append_spelt(std::string& out, std::string_view bytes) {
  for (const char byte : bytes) {
    const unsigned code = kAlphabet.code_of[static_cast<uint8_t>(byte)];
    if (code >= 0x80) out += static_cast<char>(0xC0 | (code >> 6));
    out += static_cast<char>(code >= 0x80 ? 0x80 | (code & 0x3F) : code);
  }
}

void append_unspelt(std::string& out, std::string_view piece) {
  const size_t start = out.size();
  out += piece;
  char* end = out.data() + start;
  for (size_t at = 0; at < piece.size(); ++at) {
    unsigned code = static_cast<uint8_t>(piece[at]);
    // The alphabet has no character of over two bytes; a longer one lands beyond the table.
    if (code >= 0xC0 && at + 1 < piece.size()) code = (code & 0x3F) << 6 | (piece[++at] & 0x3F);
    if (code >= kAlphabet.byte_of.size() || kAlphabet.byte_of[code] < 0) {
      out.replace(start, std::string::npos, piece);
      return;
    }
    *end++ = static_cast<char>(kAlphabet.byte_of[code]);
  }
  out.erase(end - out.data());
}

std::string byte_piece(unsigned char byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<char> byte_of_piece(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
  return static_cast<char>(byte);
}

void append_replaced(std::string& out, std::string_view text, std::string_view from,
                     std::string_view to) {
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    out.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  out += text;
}

}  // namespace minnow::text
