#include "text/tokenizer/piece_table.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace minnow::text {
namespace {

constexpr uint32_t kIdMask = kMaxTokens;
constexpr TokenId kLookAhead = 16;  // Enough insertions to cover one miss of the cache.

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

void PieceTable::reserve(size_t pieces, size_t bytes) {
  places_.reserve(std::min<size_t>(pieces, kMaxTokens));
  text_.reserve(bytes);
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
  std::vector<uint32_t> hashes(places_.size() + kLookAhead);
  for (TokenId id = 0; id < size(); ++id) hashes[id] = hash_of((*this)[id]);
  for (TokenId id = 0; id < size(); ++id) {
    __builtin_prefetch(&slots_[hashes[id + kLookAhead] & (slots_.size() - 1)]);
    const std::string_view piece = (*this)[id];
    uint32_t& slot = slots_[probe(piece, hashes[id])];
    if (slot == 0 && !piece.empty()) slot = (hashes[id] & ~kIdMask) | static_cast<uint32_t>(id + 1);
  }
}

TokenId PieceTable::find(std::string_view piece) const {
  return id_in(slots_[probe(piece, hash_of(piece))]);
}

}  // namespace minnow::text
