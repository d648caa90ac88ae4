#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/budget.h"

namespace minnow::text::grammar {

constexpr char32_t kLastChar = 0x10FFFF;
constexpr int32_t kUnbounded = std::numeric_limits<int32_t>::max();

struct CharRange {
  char32_t first;
  char32_t last;

  auto operator<=>(const CharRange&) const = default;
};

/// Ranges in rising order, which neither overlap nor touch.
using CharSet = std::vector<CharRange>;

[[nodiscard]] CharSet normalised(CharSet ranges);
[[nodiscard]] CharSet inverse(const CharSet& set);
[[nodiscard]] CharSet common(const CharSet& a, const CharSet& b);

/// How many there may be of something.
struct Count {
  int32_t least = 0;
  int32_t most = kUnbounded;

  [[nodiscard]] bool holds(int64_t count) const { return least <= count && count <= most; }
  bool operator==(const Count&) const = default;
};

/// A regular set of texts: a deterministic automaton over code points, which starts in state 0.
/// Every edge leads towards acceptance.
struct Language {
  struct Edge {
    CharRange chars;
    int32_t to;
  };
  struct State {
    std::vector<Edge> edges;  // In rising order.
    bool accepts = false;
  };
  std::vector<State> states;

  [[nodiscard]] bool empty() const { return !states[0].accepts && states[0].edges.empty(); }
  [[nodiscard]] bool contains(std::string_view text) const;
  /// Whether it has so many texts, or more.
  [[nodiscard]] bool has_at_least(int32_t texts, Budget& budget) const;

  /// Drops the edges that lead nowhere.
  void trim();
};

/// Builds a language whose states are the keys that `start` leads to. `visit(key, edge)` calls
/// `edge(chars, next_key)` in rising order of characters, and returns whether the key accepts.
template <typename Key, typename Visit>
[[nodiscard]] Language explore(const Key& start, Budget& budget, const Visit& visit) {
  std::map<Key, int32_t> ids{{start, 0}};
  std::vector<const Key*> keys{&start};
  Language language;
  while (language.states.size() < keys.size()) {
    Language::State state;
    state.accepts = visit(*keys[language.states.size()], [&](CharRange chars, const Key& next) {
      budget.spend(2);
      const auto [entry, added] = ids.try_emplace(next, static_cast<int32_t>(keys.size()));
      if (added) keys.push_back(&entry->first);
      Language::Edge* last = state.edges.empty() ? nullptr : &state.edges.back();
      if (last != nullptr && last->to == entry->second && last->chars.last + 1 == chars.first) {
        last->chars.last = chars.last;
      } else {
        state.edges.push_back({chars, entry->second});
      }
    });
    budget.spend(8);
    language.states.push_back(std::move(state));
  }
  language.trim();
  return language;
}

[[nodiscard]] Language any_text();
[[nodiscard]] Language one_of(std::span<const std::string> texts, Budget& budget);
[[nodiscard]] Language both(const Language& a, const Language& b, Budget& budget);
[[nodiscard]] Language all_but(const Language& language);
/// Its texts that have so many characters.
[[nodiscard]] Language with_length(const Language& language, Count length, Budget& budget);

}  // namespace minnow::text::grammar
