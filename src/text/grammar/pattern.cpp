#include "text/grammar/pattern.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "text/grammar/pattern_parser.h"

namespace minnow::text::grammar {
namespace {

/// Thompson's construction, then the subset construction.
class PatternCompiler {
 public:
  /// With `floats`, a match may begin anywhere.
  PatternCompiler(const Pattern& pattern, bool floats, Budget& budget) : budget_(budget) {
    add({.kind = Kind::kChars, .chars = &anything_, .next = {kMatched}});
    start_ = build(pattern, kMatched);
    if (!floats) return;
    start_ = add({.next = {start_}});
    const int32_t skip = add({.kind = Kind::kChars, .chars = &anything_, .next = {start_}});
    nodes_[start_].next.push_back(skip);
  }

  Language language() { return language_from(start_); }

 private:
  using Kind = Pattern::Kind;
  using Nodes = std::vector<int32_t>;
  static constexpr int32_t kMatched = 0;

  Language language_from(int32_t start) {
    // The first state is marked, since only there can `^` follow `$`.
    using Key = std::pair<bool, Nodes>;
    const Key first(true, closure({start}, true, false));
    return explore(first, budget_, [&](const Key& key, const auto& edge) {
      const std::vector<char32_t> cuts = boundaries(key.second);
      for (size_t i = 0; i + 1 < cuts.size(); ++i) {
        Nodes next = closure(step(key.second, cuts[i]), false, false);
        if (!next.empty()) edge(CharRange{cuts[i], cuts[i + 1] - 1}, Key(false, std::move(next)));
      }
      return closure(key.second, key.first, true) == Nodes{kMatched};
    });
  }

  struct Node {
    Kind kind = Kind::kChoice;
    const CharSet* chars = nullptr;
    Nodes next;
    int64_t seen = 0;  // By the closure with this number.
  };

  int32_t add(Node node) {
    budget_.spend(16);
    has_start_ |= node.kind == Kind::kStart;
    nodes_.push_back(std::move(node));
    return static_cast<int32_t>(nodes_.size() - 1);
  }

  /// The node from which `pattern` leads to `next`.
  int32_t build(const Pattern& pattern, int32_t next) {
    budget_.spend(1);
    switch (pattern.kind) {
      case Kind::kSequence:
        for (size_t i = pattern.parts.size(); i-- > 0;) next = build(pattern.parts[i], next);
        return next;
      case Kind::kChoice: {
        Node choice;
        for (const Pattern& part : pattern.parts) choice.next.push_back(build(part, next));
        return add(std::move(choice));
      }
      case Kind::kRepeat: return build_repeat(pattern.parts[0], pattern.count, next);
      case Kind::kAhead:
      case Kind::kNotAhead: return build_look_ahead(pattern, next);
      default: return add({.kind = pattern.kind, .chars = &pattern.chars, .next = {next}});
    }
  }

  // All that follows it has been built, unless a loop leads back, so the two can be intersected.
  int32_t build_look_ahead(const Pattern& pattern, int32_t next) {
    PatternCompiler condition(pattern.parts[0], false, budget_);
    if (open_loops_ > 0 || has_start_ || condition.has_start_) {
      throw Error(ErrorCode::kInvalidArgument,
                  "look-ahead cannot be enforced under * or +, or before a ^");
    }
    const Language ahead = condition.language();
    const Language rest =
        both(language_from(next), pattern.kind == Kind::kAhead ? ahead : all_but(ahead), budget_);
    const int32_t end = add({.kind = Kind::kEnd, .chars = &pattern.chars, .next = {kMatched}});
    const int32_t first = end + 1;
    for (const Language::State& state : rest.states)
      add({.next = state.accepts ? Nodes{end} : Nodes()});
    for (size_t from = 0; from < rest.states.size(); ++from) {
      for (const Language::Edge& edge : rest.states[from].edges) {
        const CharSet& chars = own_chars_.emplace_back(1, edge.chars);
        const int32_t step =
            add({.kind = Kind::kChars, .chars = &chars, .next = {first + edge.to}});
        nodes_[first + from].next.push_back(step);
      }
    }
    return first;
  }

  int32_t build_repeat(const Pattern& part, Count count, int32_t next) {
    int32_t first = next;
    if (count.most == kUnbounded) {
      first = add({.next = {next}});
      ++open_loops_;
      const int32_t again = build(part, first);
      --open_loops_;
      nodes_[first].next.push_back(again);
    } else {
      for (int32_t i = count.least; i < count.most; ++i) {
        first = add({.next = {build(part, first), next}});
      }
    }
    for (int32_t i = 0; i < count.least; ++i) first = build(part, first);
    return first;
  }

  /// The nodes that wait for a character or for the end; after a match, only kMatched.
  Nodes closure(Nodes pending, bool at_start, bool at_end) {
    ++closures_;
    Nodes waiting;
    while (!pending.empty()) {
      budget_.spend(1);
      const int32_t id = pending.back();
      pending.pop_back();
      if (id == kMatched) return {kMatched};
      Node& node = nodes_[id];
      if (std::exchange(node.seen, closures_) == closures_) continue;
      if (node.kind == Kind::kChars || (node.kind == Kind::kEnd && !at_end)) {
        waiting.push_back(id);
      } else if (node.kind != Kind::kStart || at_start) {
        pending.insert(pending.end(), node.next.begin(), node.next.end());
      }
    }
    std::ranges::sort(waiting);
    return waiting;
  }

  /// The characters at which some node's answer changes.
  std::vector<char32_t> boundaries(const Nodes& nodes) {
    std::vector<char32_t> cuts;
    for (const int32_t id : nodes) {
      budget_.spend(nodes_[id].chars->size());
      for (const CharRange range : *nodes_[id].chars) {
        cuts.insert(cuts.end(), {range.first, range.last + 1});
      }
    }
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  Nodes step(const Nodes& nodes, char32_t code) {
    budget_.spend(nodes.size() / 4);
    Nodes next;
    for (const int32_t id : nodes) {
      const CharSet& chars = *nodes_[id].chars;
      const auto range = std::ranges::lower_bound(chars, code, {}, &CharRange::last);
      if (range != chars.end() && range->first <= code) next.push_back(nodes_[id].next[0]);
    }
    return next;
  }

  const CharSet anything_{{0, kLastChar}};
  Budget& budget_;
  std::vector<Node> nodes_;
  std::deque<CharSet> own_chars_;  // Of the nodes that no part of the pattern stands behind.
  int32_t start_ = 0;
  int open_loops_ = 0;
  bool has_start_ = false;
  int64_t closures_ = 0;
};

/// Removes the look-aheads that follow a leading `^`.
std::vector<Pattern> take_look_aheads(Pattern& pattern) {
  std::vector<Pattern> taken;
  std::vector<Pattern>& parts = pattern.parts;
  if (pattern.kind != Pattern::Kind::kSequence || parts.empty() ||
      parts[0].kind != Pattern::Kind::kStart) {
    return taken;
  }
  while (parts.size() > 1 &&
         (parts[1].kind == Pattern::Kind::kAhead || parts[1].kind == Pattern::Kind::kNotAhead)) {
    taken.push_back(std::move(parts[1]));
    parts.erase(parts.begin() + 1);
  }
  return taken;
}

}  // namespace

Language matching(std::string_view pattern, Budget& budget) {
  Pattern tree = parse_pattern(pattern);
  const std::vector<Pattern> conditions = take_look_aheads(tree);
  Language language = PatternCompiler(tree, true, budget).language();
  for (const Pattern& condition : conditions) {
    const Language ahead = PatternCompiler(condition.parts[0], false, budget).language();
    const bool wanted = condition.kind == Pattern::Kind::kAhead;
    language = both(language, wanted ? ahead : all_but(ahead), budget);
  }
  return language;
}

Language lacking(std::string_view piece, Budget& budget) {
  std::string pattern;
  for (const char byte : piece) pattern += fmt::format("\\x{:02x}", static_cast<int>(byte));
  return all_but(matching(pattern, budget));
}

}  // namespace minnow::text::grammar
