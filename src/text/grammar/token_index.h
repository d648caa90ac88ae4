#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <string_view>
#include "text/grammar/automaton.h"
#include "text/output/reply_form.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::text::grammar {

/// Bit `id % 64` of word `id / 64` stands for a token.
using TokenSet = std::vector<uint64_t>;

/// A vocabulary as tries. Immutable, so threads may share one.
///
/// Most tokens are plain: whole characters with no meaning in JSON or in tags. Inside a string all
/// of them may come next, so they are grouped by length, and a group is walked only in a state that
/// does not take every plain text of its length.
class TokenIndex {
 public:
  /// The tags of `form` are read as their bytes, which is how reply_grammar() writes them.
  explicit TokenIndex(Tokenizer tokenizer, ReplyForm form = {});

  [[nodiscard]] const Tokenizer& tokenizer() const { return tokenizer_; }
  /// What a grammar reads of the token.
  [[nodiscard]] std::string_view bytes(TokenId token) const;

  /// The tokens that `state` can read, with the stop tokens if it accepts. No other control token,
  /// unless it is a tag.
  /// Text that the grammar dictates may not be begun in smaller pieces than the tokenizer cuts it
  /// into: the model has never seen it so, and would go on badly.
  [[nodiscard]] TokenSet allowed(Automaton& automaton, StateId state) const;

  /// Whether the token adds text or a tag to a reply, rather than framing or ending it.
  [[nodiscard]] bool is_text(TokenId token) const;
  /// The tokens that are all white space.
  [[nodiscard]] const std::vector<TokenId>& blank_tokens() const { return blank_tokens_; }
  /// The tokens that hold a `[` and then a `,`, and so may open an array and pass an item of it.
  [[nodiscard]] const std::vector<TokenId>& listing_tokens() const { return listing_tokens_; }

 private:
  struct Node {
    uint8_t byte;
    uint32_t depth;  // Bytes before it.
    TokenId token;   // That ends here; negative if none does.
    uint32_t end;    // The first node that is not below it.
  };
  struct Group {
    std::vector<Node> trie;  // In pre-order.
    TokenSet members;
  };
  static constexpr std::array<int, 6> kPlainLengths = {2, 4, 6, 9, 16, 32};  // In characters.

  void fill(Group& group, std::vector<TokenId> tokens);
  using LeastLengths = std::array<size_t, 256>;  // Of a token in bytes, by its first byte.

  [[nodiscard]] LeastLengths least_lengths(Automaton& automaton, StateId state) const;
  void walk(const Group& group, Automaton& automaton, StateId state, const LeastLengths& least,
            TokenSet& set) const;
  [[nodiscard]] int plain_reach(Automaton& automaton, StateId state) const;

  Tokenizer tokenizer_;
  ReplyForm form_;
  std::array<Group, kPlainLengths.size() + 1> groups_;  // The last has all other tokens.
  std::vector<std::vector<ByteSpan>> plain_spans_;
  std::vector<TokenId> blank_tokens_;
  std::vector<TokenId> listing_tokens_;
  size_t longest_ = 0;  // In bytes.
};

}  // namespace minnow::text::grammar
