#include "text/tokenizer/model.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/spelling.h"

namespace minnow::text {

Model::Model(ModelDescription description)
    : description_(std::move(description)), reserved_(description_.pieces.size()) {
  const PieceTable& pieces = description_.pieces;
  for (const TokenId id : description_.reserved) {
    if (pieces.has(id)) reserved_[id] = true;
  }
  for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    byte_tokens_[byte] = description_.byte_fallback ? pieces.find(byte_piece(byte)) : kNoToken;
  }
  for (TokenId id = 0; id < pieces.size(); ++id) {
    longest_piece_ = std::max(longest_piece_, pieces[id].size());
  }
  // These models try every length up to the longest, at every place.
  constexpr size_t kMaxTriedBytes = 1024;
  const bool tries_lengths =
      description_.kind == ModelKind::kUnigram || description_.kind == ModelKind::kWordPiece;
  if (tries_lengths && longest_piece_ > kMaxTriedBytes) {
    throw Error(ErrorCode::kUnsupported, "a token has {} bytes; the limit is {}", longest_piece_,
                kMaxTriedBytes);
  }
}

TokenId Model::find(std::string_view text) const {
  const TokenId id = description_.pieces.find(text);
  return id == kNoToken || is_reserved(id) ? kNoToken : id;
}

bool Model::append_byte_tokens(std::string_view text, std::vector<TokenId>& ids) const {
  const auto token_of = [&](char byte) { return byte_tokens_[static_cast<uint8_t>(byte)]; };
  if (std::ranges::find(text, kNoToken, token_of) != text.end()) return false;
  for (const char byte : text) ids.push_back(token_of(byte));
  return true;
}

std::unique_ptr<Model> make_model(ModelDescription description) {
  if (description.kind == ModelKind::kUnigram) return make_unigram_model(std::move(description));
  if (description.kind == ModelKind::kWordPiece) {
    return make_wordpiece_model(std::move(description));
  }
  return make_bpe_model(std::move(description));
}

}  // namespace minnow::text
