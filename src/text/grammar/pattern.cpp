#include "text/grammar/pattern.h"

#include <algorithm>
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

  Language language() {
    // The first state is marked, since only there can `^` follow `$`.
    using Key = std::pair<bool, Nodes>;
    const Key first(true, closure({start_}, true, false));
    return explore(first, budget_, [&](const Key& key, const auto& edge) {
      const std::vector<char32_t> cuts = boundaries(key.second);
      for (size_t i = 0; i + 1 < cuts.size(); ++i) {
        Nodes next = closure(step(key.second, cuts[i]), false, false);
        if (!next.empty()) edge(CharRange{cuts[i], cuts[i + 1] - 1}, Key(false, std::move(next)));
      }
      return closure(key.second, key.first, true) == Nodes{kMatched};
    });
  }

 private:
  using Kind = Pattern::Kind;
  using Nodes = std::vector<int32_t>;
  static constexpr int32_t kMatched = 0;

  struct Node {
    Kind kind = Kind::kChoice;
    const CharSet* chars = nullptr;
    Nodes next;
    int64_t seen = 0;  // By the closure with this number.
  };

  int32_t add(Node node) {
    budget_.spend(16);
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
      case Kind::kNotAhead:
        throw Error(ErrorCode::kInvalidArgument,
                    "look-ahead can be enforced only straight after a leading ^");
      default: return add({.kind = pattern.kind, .chars = &pattern.chars, .next = {next}});
    }
  }

  int32_t build_repeat(const Pattern& part, Count count, int32_t next) {
    int32_t first = next;
    if (count.most == kUnbounded) {
      first = add({.next = {next}});
      const int32_t again = build(part, first);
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
  int32_t start_ = 0;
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

}  // namespace minnow::text::grammar
