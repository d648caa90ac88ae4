#include "text/tokenizer/exporter_repairs.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "text/tokenizer/spelling.h"

namespace minnow::text {
namespace {

constexpr TokenId kByteTokens = 256;
constexpr TokenId kFirstHighByte = 0x80;

using ByteOrder = std::array<TokenId, kByteTokens>;

std::string spelt_byte(TokenId byte) {
  std::string piece;
  append_spelt(piece, std::string(1, static_cast<char>(byte)));
  return piece;
}

/// Fills the gaps if the byte tokens stand in this order anywhere.
bool fill_byte_tokens(PieceTable& pieces, const ByteOrder& order) {
  std::array<std::string, kByteTokens> stored;
  std::ranges::transform(order, stored.begin(), [](TokenId byte) {
    return byte < kFirstHighByte ? spelt_byte(byte) : "";
  });
  for (TokenId first = 0; first + kByteTokens <= pieces.size(); ++first) {
    TokenId same = 0;
    while (same < kByteTokens && pieces[first + same] == stored[same]) ++same;
    if (same < kByteTokens) continue;
    for (TokenId at = 0; at < kByteTokens; ++at) pieces.set(first + at, spelt_byte(order[at]));
    return true;
  }
  return false;
}

/// Whether no piece is a single byte beyond ASCII, while many pieces are empty.
bool lost_high_bytes(const PieceTable& pieces) {
  TokenId gaps = 0;
  std::string bytes;
  for (TokenId id = 0; id < pieces.size(); ++id) {
    bytes.clear();
    append_unspelt(bytes, pieces[id]);
    if (bytes.size() == 1 && static_cast<uint8_t>(bytes[0]) >= kFirstHighByte) return false;
    gaps += bytes.empty() ? 1 : 0;
  }
  return gaps >= kFirstHighByte / 2;
}

}  // namespace

void restore_byte_tokens(Description& description) {
  PieceTable& pieces = description.model.pieces;
  if (!lost_high_bytes(pieces)) return;
  description.model.whole_characters = true;
  ByteOrder by_value{};
  std::iota(by_value.begin(), by_value.end(), 0);
  ByteOrder by_spelling = by_value;  // GPT-2's, which Llama 3 and Qwen keep.
  std::ranges::sort(by_spelling, {}, spelt_byte);
  const bool filled = fill_byte_tokens(pieces, by_spelling) || fill_byte_tokens(pieces, by_value);
  description.repairs.emplace_back(
      filled ? "restored the 128 byte tokens that the exporter dropped"
             : "merges start from whole characters, since the exporter dropped the byte tokens");
}

void restore_wide_tokens(Description& description, const TokenizerHints& hints) {
  if (hints.template_text.find("<｜") == std::string::npos) return;
  constexpr size_t kMostTried = 4096;  // Each is a search of the templates.
  bool restored = false;
  for (size_t at = 0; at < std::min(kMostTried, description.added.size()); ++at) {
    std::string& text = description.added[at].text;
    if (!text.starts_with("<|")) continue;
    std::string barred;
    append_replaced(barred, text, "|", "｜");
    std::string wide;
    append_replaced(wide, barred, "_", kSpaceMark);
    if (hints.template_text.find(wide) == std::string::npos) continue;
    text = std::move(wide);
    restored = true;
  }
  if (restored) description.repairs.emplace_back("restored the spelling of the template's tokens");
}

}  // namespace minnow::text
