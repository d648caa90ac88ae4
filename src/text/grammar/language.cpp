#include "text/grammar/language.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace minnow::text::grammar {

CharSet normalised(CharSet ranges) {
  std::ranges::sort(ranges);
  CharSet set;
  for (const CharRange range : ranges) {
    if (!set.empty() && range.first <= set.back().last + 1) {
      set.back().last = std::max(set.back().last, range.last);
    } else {
      set.push_back(range);
    }
  }
  return set;
}

CharSet inverse(const CharSet& set) {
  CharSet gaps;
  char32_t next = 0;
  for (const CharRange range : set) {
    if (range.first > next) gaps.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastChar) gaps.push_back({next, kLastChar});
  return gaps;
}

CharSet common(const CharSet& a, const CharSet& b) {
  CharSet outside = inverse(a);
  for (const CharRange range : inverse(b)) outside.push_back(range);
  return inverse(normalised(std::move(outside)));
}

bool Language::contains(std::string_view text) const {
  const State* state = states.data();
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    text.remove_prefix(next.bytes);
    const auto edge = std::ranges::partition_point(
        state->edges, [&](const Edge& one) { return one.chars.last < next.code; });
    if (edge == state->edges.end() || edge->chars.first > next.code) return false;
    state = &states[edge->to];
  }
  return state->accepts;
}

bool Language::has_at_least(int32_t texts, Budget& budget) const {
  int64_t ended = 0;
  std::map<int32_t, int64_t> paths{{0, 1}};  // Of one length, by the state that they reach.
  while (!paths.empty()) {
    std::map<int32_t, int64_t> longer;
    int64_t open = 0;  // Each leads to a text of its own.
    for (const auto& [state, count] : paths) {
      budget.spend(1 + states[state].edges.size());
      ended += states[state].accepts ? count : 0;
      for (const Edge& edge : states[state].edges) {
        const int64_t more = count * (int64_t{edge.chars.last} - edge.chars.first + 1);
        longer[edge.to] += more;
        open += more;
      }
      if (ended + open >= texts) return true;
    }
    paths = std::move(longer);
  }
  return false;
}

void Language::trim() {
  std::vector<std::vector<size_t>> sources(states.size());
  std::vector<size_t> pending;
  for (size_t from = 0; from < states.size(); ++from) {
    for (const Edge& edge : states[from].edges) sources[edge.to].push_back(from);
    if (states[from].accepts) pending.push_back(from);
  }
  std::vector<bool> alive(states.size());
  while (!pending.empty()) {
    const size_t state = pending.back();
    pending.pop_back();
    if (alive[state]) continue;
    alive[state] = true;
    pending.insert(pending.end(), sources[state].begin(), sources[state].end());
  }
  for (State& state : states) {
    std::erase_if(state.edges, [&](const Edge& edge) { return !alive[edge.to]; });
  }
}

Language any_text() {
  Language language;
  language.states.push_back({.edges = {{{0, kLastChar}, 0}}, .accepts = true});
  return language;
}

Language one_of(std::span<const std::string> texts, Budget& budget) {
  std::vector<std::string_view> sorted(texts.begin(), texts.end());
  std::ranges::sort(sorted);
  Language trie;
  trie.states.emplace_back();
  for (std::string_view text : sorted) {
    budget.spend(text.size());
    int32_t state = 0;
    while (!text.empty()) {
      const Utf8Char next = first_char(text);
      text.remove_prefix(next.bytes);
      std::vector<Language::Edge>& edges = trie.states[state].edges;
      if (!edges.empty() && edges.back().chars.first == next.code) {
        state = edges.back().to;
        continue;
      }
      state = static_cast<int32_t>(trie.states.size());
      edges.push_back({{next.code, next.code}, state});
      trie.states.emplace_back();
    }
    trie.states[state].accepts = true;
  }
  return trie;
}

Language both(const Language& a, const Language& b, Budget& budget) {
  using Pair = std::pair<int32_t, int32_t>;
  return explore(Pair(), budget, [&](Pair pair, const auto& edge) {
    const Language::State& left = a.states[pair.first];
    const Language::State& right = b.states[pair.second];
    auto x = left.edges.begin();
    auto y = right.edges.begin();
    while (x != left.edges.end() && y != right.edges.end()) {
      const CharRange shared{std::max(x->chars.first, y->chars.first),
                             std::min(x->chars.last, y->chars.last)};
      if (shared.first <= shared.last) edge(shared, Pair(x->to, y->to));
      ++(x->chars.last < y->chars.last ? x : y);
    }
    return left.accepts && right.accepts;
  });
}

Language all_but(const Language& language) {
  Language result = language;
  const auto outside = static_cast<int32_t>(result.states.size());
  result.states.emplace_back();
  for (Language::State& state : result.states) {
    CharSet used;
    for (const Language::Edge& edge : state.edges) used.push_back(edge.chars);
    for (const CharRange gap : inverse(used)) state.edges.push_back({gap, outside});
    std::ranges::sort(state.edges, {}, &Language::Edge::chars);
    state.accepts = !state.accepts;
  }
  result.trim();
  return result;
}

Language with_length(const Language& language, Count length, Budget& budget) {
  const Language counter = explore(int32_t{0}, budget, [&](int32_t count, const auto& edge) {
    const bool settled = length.most == kUnbounded && count >= length.least;
    if (count < length.most) edge(CharRange{0, kLastChar}, settled ? count : count + 1);
    return count >= length.least;
  });
  return both(language, counter, budget);
}

}  // namespace minnow::text::grammar
