#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace minnow::text {

constexpr TokenId kNoToken = -1;
constexpr TokenId kMaxTokens = (1 << 22) - 1;

/// Throws kBadModel unless `id` is in [0, kMaxTokens).
[[nodiscard]] TokenId checked_id(int64_t id);

/// Strings by id and ids by string, in three flat arrays.
class PieceTable {
 public:
  void reserve(size_t pieces, size_t bytes);

  /// Ids may come in any order. Those never set hold the empty string.
  void set(TokenId id, std::string_view piece);
  void append(std::string_view piece) { set(checked_id(size()), piece); }

  [[nodiscard]] TokenId size() const { return static_cast<TokenId>(places_.size()); }
  [[nodiscard]] size_t text_bytes() const { return text_.size(); }
  [[nodiscard]] bool has(TokenId id) const { return id >= 0 && id < size(); }
  [[nodiscard]] std::string_view operator[](TokenId id) const {
    return {text_.data() + places_[id].offset, places_[id].size};
  }

  /// Call it after the last set() and before find().
  void build_index();

  /// The lowest id that holds `piece`, or kNoToken.
  [[nodiscard]] TokenId find(std::string_view piece) const;

 private:
  struct Place {
    uint32_t offset = 0;
    uint32_t size = 0;
  };

  /// The slot that holds `piece`, or else the empty one where it belongs.
  [[nodiscard]] size_t probe(std::string_view piece, uint32_t hash) const;

  std::string text_;
  std::vector<Place> places_;
  std::vector<uint32_t> slots_;  // The hash's top bits, then id + 1. Zero is empty.
};

}  // namespace minnow::text
