#pragma once

#include <bitset>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/automaton.h"

namespace minnow::text::grammar {

/// Follows a text beside an automaton, and keeps the items of each array that has
/// Grammar::kSetMark from repeating. They are strings, numbers or constants. Copies are cheap.
class DistinctItems {
 public:
  /// Gives the state after `bytes`, which is dead too if they repeat an item.
  [[nodiscard]] StateId step(Automaton& automaton, StateId state, std::string_view bytes);

  /// False if a repeat has become unavoidable.
  [[nodiscard]] bool can_go_on(Automaton& automaton, StateId state) const;

  [[nodiscard]] bool is_in_set() const { return earlier_ != nullptr; }

  /// In a set, a text that starts with none of these bytes, and holds none of kItemEnds, is safe.
  [[nodiscard]] std::bitset<256> risky_starts() const;
  static constexpr std::string_view kItemEnds = "\",]";

 private:
  bool read(char byte);
  bool end_item();
  [[nodiscard]] bool may_repeat() const;

  bool after_comma_ = false;  // Until the next item ends.
  bool escaped_ = false;
  std::string item_;  // As much as has been read, with its quotes.
  std::shared_ptr<const std::vector<std::string>> earlier_;  // Null outside a set.
};

}  // namespace minnow::text::grammar
