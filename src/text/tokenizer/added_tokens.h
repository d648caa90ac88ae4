#pragma once

#include <bitset>
#include <span>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "text/marked_text.h"
#include "text/tokenizer/description.h"

namespace minnow::text {

/// Finds added tokens in a text, leftmost and then longest first.
class AddedTokenMatcher {
 public:
  AddedTokenMatcher() = default;
  explicit AddedTokenMatcher(std::vector<AddedToken> tokens);

  /// Appends the tokens' ids, and in between calls `encode_text` for what is not a token. A special
  /// or markup token that overlaps a `literal` range is passed over.
  void split(std::string_view text, std::span<const ByteRange> literal, std::vector<TokenId>& ids,
             FunctionRef<void(std::string_view)> encode_text) const;

 private:
  /// The longest token at `at`; a special or markup one must end by `guarded_end`.
  [[nodiscard]] const AddedToken* match(std::string_view text, size_t at, size_t guarded_end) const;

  std::vector<AddedToken> tokens_;  // Sorted by text.
  std::bitset<256> first_bytes_;
};

}  // namespace minnow::text
