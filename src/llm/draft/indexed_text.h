#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace minnow::llm {

using text::TokenId;

/// Tokens with hash chains over their n-grams, to find where the end of a query occurs in them. In
/// `7 1 2 3 9`, the query `5 1 2` has a match of length 2 that ends at 3, before the token `3`.
/// The work for a token or a query does not grow with the text.
class IndexedText {
 public:
  struct Match {
    int64_t end = 0;  // The number of tokens up to and including its last.
    int64_t length = 0;
  };

  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] int64_t size() const { return std::ssize(tokens_); }

  void append(TokenId token);
  void cut_to(int64_t length);

  /// How many tokens before `end` are the same as the last of `query`, up to a limit.
  [[nodiscard]] int64_t matched(int64_t end, std::span<const TokenId> query) const;
  /// The longest match that some token follows, and of equals the latest; or `best`, if none is
  /// longer than that.
  [[nodiscard]] Match longest_match(std::span<const TokenId> query, Match best) const;

 private:
  /// For n-grams of one length. Each is known by its end, and 0 stands for none.
  struct Chains {
    size_t length = 0;
    std::vector<int32_t> latest;   // By slot.
    std::vector<int32_t> earlier;  // By end - 1: the nearest earlier n-gram of the same slot.

    [[nodiscard]] size_t slot(std::span<const TokenId> text) const;
  };

  std::vector<TokenId> tokens_;
  std::array<Chains, 4> chains_{{{8}, {4}, {2}, {1}}};
};

}  // namespace minnow::llm
