#include "text/tokenizer/piece_table.h"

#include <bit>

#include "base/error.h"

namespace minnow::text {
namespace {

constexpr uint32_t kIdMask = kMaxTokens;

uint32_t hash_of(std::string_view piece) {
  return static_cast<uint32_t>(std::hash<std::string_view>()(piece));
}

TokenId id_in(uint32_t slot) { return static_cast<TokenId>(slot & kIdMask) - 1; }

}  // namespace

TokenId checked_id(int64_t id) {
  if (id < 0 || id >= kMaxTokens) {
    throw Error(ErrorCode::kBadModel, "the token id {} is not between 0 and {}", id,
                kMaxTokens - 1);
  }
  return static_cast<TokenId>(id);
}

void PieceTable::set(TokenId id, std::string_view piece) {
  if (id >= size()) places_.resize(id + 1);
  places_[id] = {static_cast<uint32_t>(text_.size()), static_cast<uint32_t>(piece.size())};
  text_ += piece;
}

size_t PieceTable::probe(std::string_view piece, uint32_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const uint32_t slot = slots_[at];
    if (slot == 0 || (((slot ^ hash) & ~kIdMask) == 0 && (*this)[id_in(slot)] == piece)) return at;
  }
}

void PieceTable::build_index() {
  slots_.assign(std::bit_ceil(2 * places_.size() + 1), 0);
  for (TokenId id = 0; id < size(); ++id) {
    const std::string_view piece = (*this)[id];
    if (piece.empty()) continue;
    const uint32_t hash = hash_of(piece);
    uint32_t& slot = slots_[probe(piece, hash)];
    if (slot == 0) slot = (hash & ~kIdMask) | static_cast<uint32_t>(id + 1);
  }
}

TokenId PieceTable::find(std::string_view piece) const {
  return id_in(slots_[probe(piece, hash_of(piece))]);
}

}  // namespace minnow::text
