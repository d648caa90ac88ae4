#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "text/grammar/distinct_items.h"
#include "text/grammar/token_index.h"

namespace minnow::text::grammar {

/// A grammar over one vocabulary, with the states and masks that its replies have needed so far.
/// Threads may share one.
class TokenGrammar {
 public:
  static constexpr size_t kDefaultCacheBytes = size_t{16} << 20;

  /// The grammar is finished. Past `cache_bytes`, what was learnt is forgotten.
  TokenGrammar(Grammar grammar, std::shared_ptr<const TokenIndex> index,
               size_t cache_bytes = kDefaultCacheBytes);

 private:
  friend class Matcher;

  const std::shared_ptr<const Grammar> grammar_;
  const std::shared_ptr<const TokenIndex> index_;
  const size_t cache_bytes_;
  std::mutex mutex_;
  std::shared_ptr<Automaton> automaton_;
  std::map<StateId, TokenSet> masks_;
};

/// One reply's place in a grammar.
class Matcher {
 public:
  explicit Matcher(std::shared_ptr<TokenGrammar> grammar);

  /// Sets the logit of each token that may not come next to minus infinity. So that the mask
  /// does not change what the model means, it heeds the likeliest token: padding is not offered to
  /// a model that wants something else, and a value that the model would end is ended.
  void mask(std::span<float> logits);

  /// After a stop token, or one that was not allowed, nothing is allowed.
  void advance(TokenId token);

  /// Moves past text that is already written. False if the grammar does not allow it.
  [[nodiscard]] bool skip(std::string_view text);

  /// The text that must come next, as in text/grammar/dictation.h.
  [[nodiscard]] std::string dictated(std::string_view written) const;

 private:
  void catch_up();
  void ban_repeats(std::span<float> logits) const;
  void end_value(TokenId wanted, float logit, std::span<float> logits) const;

  std::shared_ptr<TokenGrammar> shared_;
  std::shared_ptr<Automaton> automaton_;  // Whose state state_ is.
  StateId state_ = Automaton::kStart;
  DistinctItems items_;
  bool after_digit_ = false;
};

}  // namespace minnow::text::grammar
