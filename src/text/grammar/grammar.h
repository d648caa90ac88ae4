#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "text/grammar/language.h"

namespace minnow::text::grammar {

using RuleId = int32_t;

struct ByteSpan {
  uint8_t first;
  uint8_t last;
};

/// A context-free grammar over bytes. No rule may reach itself without reading a byte.
class Grammar {
 public:
  struct Rule {
    enum class Kind : uint8_t { kEmpty, kByte, kPair, kChoice, kRepeat };

    Kind kind = Kind::kEmpty;
    ByteSpan bytes{};  // Of kByte.
    Count count;       // Of kRepeat.
    std::vector<RuleId> parts;
  };

  static constexpr RuleId kEmpty = 256;    // Matches no bytes.
  static constexpr RuleId kNothing = 257;  // Never matches.

  Grammar();

  [[nodiscard]] RuleId byte(ByteSpan bytes);
  [[nodiscard]] RuleId text(std::string_view bytes);
  [[nodiscard]] RuleId sequence(std::initializer_list<RuleId> parts);
  /// extend() can add parts later, which is how a rule comes to hold itself.
  [[nodiscard]] RuleId choice(std::vector<RuleId> parts = {});
  void extend(RuleId choice, RuleId part);
  /// `part` must read at least one byte.
  [[nodiscard]] RuleId repeat(RuleId part, Count count = {});
  [[nodiscard]] RuleId optional(RuleId part) { return choice({kEmpty, part}); }

  /// Drops what can never be completed, so that a match that has begun can always end. Returns
  /// whether `root` matches anything.
  [[nodiscard]] bool finish(RuleId root);

  [[nodiscard]] RuleId root() const { return root_; }
  [[nodiscard]] const std::vector<Rule>& rules() const { return rules_; }
  [[nodiscard]] Budget& budget() { return budget_; }

 private:
  RuleId add(Rule rule);
  RuleId pair(RuleId first, RuleId second);
  [[nodiscard]] std::vector<bool> find_completable() const;

  std::vector<Rule> rules_;  // The first 256 match one byte each.
  RuleId root_ = kNothing;
  Budget budget_;
};

}  // namespace minnow::text::grammar
