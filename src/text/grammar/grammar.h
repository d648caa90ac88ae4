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

/// How often a part of Grammar::members comes.
enum class Presence : uint8_t {
  kOptional,    // Once at most.
  kRequired,    // Once.
  kLeading,     // Once, and before every part that is listed after it.
  kRepeatable,  // Any number of times, of which only one counts towards a minimum.
};

[[nodiscard]] constexpr bool is_owed(Presence presence) {
  return presence == Presence::kRequired || presence == Presence::kLeading;
}

/// A context-free grammar over bytes. No rule may reach itself without reading a byte.
class Grammar {
 public:
  struct Rule {
    enum class Kind : uint8_t { kEmpty, kByte, kPair, kChoice, kRepeat, kMembers, kSetMark };

    Kind kind = Kind::kEmpty;
    ByteSpan bytes{};           // Of kByte.
    bool is_padding = false;    // Of kByte: it is white space that could be left out.
    Count count;                // Of kRepeat and kMembers.
    RuleId separator = kEmpty;  // Of kMembers.
    std::vector<RuleId> parts;
    std::vector<Presence> presences;  // Of kMembers: one for each part.
  };

  static constexpr RuleId kEmpty = 256;    // Matches no bytes.
  static constexpr RuleId kNothing = 257;  // Never matches.
  /// Matches no bytes. It follows the `[` of an array whose items must differ, which a grammar
  /// cannot say; DistinctItems sees to that.
  static constexpr RuleId kSetMark = 258;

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
  /// `count` of the parts, in any order that their presences allow, with `separator` between them.
  /// Each part must read at least one byte, and `separator` must match something.
  [[nodiscard]] RuleId members(std::vector<RuleId> parts, std::vector<Presence> presences,
                               RuleId separator, Count count);
  /// A byte of white space, in a place where the text could go on, or end, without it.
  [[nodiscard]] RuleId padding(uint8_t byte);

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
