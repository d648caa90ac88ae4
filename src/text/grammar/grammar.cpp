#include "text/grammar/grammar.h"

#include <algorithm>
#include <utility>

namespace minnow::text::grammar {

Grammar::Grammar() {
  for (int value = 0; value < 256; ++value) {
    const auto one = static_cast<uint8_t>(value);
    add({.kind = Rule::Kind::kByte, .bytes = {one, one}});
  }
  add({.kind = Rule::Kind::kEmpty});
  add({.kind = Rule::Kind::kChoice});
  add({.kind = Rule::Kind::kSetMark});
}

RuleId Grammar::add(Rule rule) {
  budget_.spend(10 + rule.parts.size());
  rules_.push_back(std::move(rule));
  return static_cast<RuleId>(rules_.size() - 1);
}

RuleId Grammar::pair(RuleId first, RuleId second) {
  if (first == kNothing || second == kNothing) return kNothing;
  if (first == kEmpty) return second;
  return second == kEmpty ? first : add({.kind = Rule::Kind::kPair, .parts = {first, second}});
}

RuleId Grammar::byte(ByteSpan bytes) {
  return bytes.first == bytes.last ? bytes.first : add({.kind = Rule::Kind::kByte, .bytes = bytes});
}

RuleId Grammar::text(std::string_view bytes) {
  RuleId rest = kEmpty;
  for (size_t i = bytes.size(); i-- > 0;) rest = pair(static_cast<uint8_t>(bytes[i]), rest);
  return rest;
}

RuleId Grammar::sequence(std::initializer_list<RuleId> parts) {
  RuleId rest = kEmpty;
  for (auto part = std::rbegin(parts); part != std::rend(parts); ++part) rest = pair(*part, rest);
  return rest;
}

RuleId Grammar::choice(std::vector<RuleId> parts) {
  return add({.kind = Rule::Kind::kChoice, .parts = std::move(parts)});
}

void Grammar::extend(RuleId choice, RuleId part) { rules_[choice].parts.push_back(part); }

RuleId Grammar::repeat(RuleId part, Count count) {
  if (count.least > count.most) return kNothing;
  return add({.kind = Rule::Kind::kRepeat, .count = count, .parts = {part}});
}

RuleId Grammar::members(std::vector<RuleId> parts, std::vector<Presence> presences,
                        RuleId separator, Count count) {
  if (count.least > count.most || std::ranges::count_if(presences, is_owed) > count.most) {
    return kNothing;
  }
  return add({.kind = Rule::Kind::kMembers,
              .count = count,
              .separator = separator,
              .parts = std::move(parts),
              .presences = std::move(presences)});
}

RuleId Grammar::padding(uint8_t byte) {
  return add({.kind = Rule::Kind::kByte, .bytes = {byte, byte}, .is_padding = true});
}

std::vector<bool> Grammar::find_completable() const {
  struct Use {
    size_t user;
    bool is_owed;
  };
  struct Missing {       // Parts that must still prove completable.
    int32_t owed = 0;    // Each of which is needed.
    int32_t others = 0;  // Of which any will do.
  };
  std::vector<std::vector<Use>> uses(rules_.size());
  std::vector<Missing> missing(rules_.size());
  std::vector<bool> completable(rules_.size());
  std::vector<size_t> found;
  const auto review = [&](size_t id) {
    if (completable[id] || missing[id].owed > 0 || missing[id].others > 0) return;
    completable[id] = true;
    found.push_back(id);
  };
  for (size_t id = 0; id < rules_.size(); ++id) {
    const Rule& rule = rules_[id];
    const bool has_members = rule.kind == Rule::Kind::kMembers;
    for (size_t i = 0; i < rule.parts.size(); ++i) {
      const bool owed = has_members ? is_owed(rule.presences[i]) : rule.kind == Rule::Kind::kPair;
      uses[rule.parts[i]].push_back({id, owed});
      missing[id].owed += owed ? 1 : 0;
    }
    if (has_members) {
      missing[id].others = rule.count.least - missing[id].owed;
    } else if (rule.kind == Rule::Kind::kChoice || rule.count.least > 0) {
      missing[id].others = 1;
    }
    review(id);
  }
  while (!found.empty()) {
    const size_t id = found.back();
    found.pop_back();
    for (const Use use : uses[id]) {
      --(use.is_owed ? missing[use.user].owed : missing[use.user].others);
      review(use.user);
    }
  }
  return completable;
}

bool Grammar::finish(RuleId root) {
  const std::vector<bool> completable = find_completable();
  const auto is_hopeless = [&](RuleId part) { return !completable[part]; };
  for (Rule& rule : rules_) {
    if (rule.kind == Rule::Kind::kChoice) {
      std::erase_if(rule.parts, is_hopeless);
    } else if (rule.kind == Rule::Kind::kMembers) {
      std::ranges::replace_if(rule.parts, is_hopeless, kNothing);
    } else if (rule.kind == Rule::Kind::kRepeat && !completable[rule.parts[0]]) {
      rule.count.most = 0;
    }
  }
  root_ = completable[root] ? root : kNothing;
  return completable[root];
}

}  // namespace minnow::text::grammar
