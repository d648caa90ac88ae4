#include "text/grammar/grammar.h"

#include <utility>

namespace minnow::text::grammar {

Grammar::Grammar() {
  for (int value = 0; value < 256; ++value) {
    const auto one = static_cast<uint8_t>(value);
    add({.kind = Rule::Kind::kByte, .bytes = {one, one}});
  }
  add({.kind = Rule::Kind::kEmpty});
  add({.kind = Rule::Kind::kChoice});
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

std::vector<bool> Grammar::find_completable() const {
  std::vector<std::vector<size_t>> users(rules_.size());
  std::vector<int> missing(rules_.size());  // Parts that must still prove completable.
  std::vector<size_t> found;
  for (size_t id = 0; id < rules_.size(); ++id) {
    const Rule& rule = rules_[id];
    for (const RuleId part : rule.parts) users[part].push_back(id);
    if (rule.kind == Rule::Kind::kPair) {
      missing[id] = 2;
    } else if (rule.kind == Rule::Kind::kChoice || rule.count.least > 0) {
      missing[id] = 1;
    } else {
      found.push_back(id);
    }
  }
  std::vector<bool> completable(rules_.size());
  while (!found.empty()) {
    const size_t id = found.back();
    found.pop_back();
    completable[id] = true;
    for (const size_t user : users[id]) {
      if (--missing[user] == 0) found.push_back(user);
    }
  }
  return completable;
}

bool Grammar::finish(RuleId root) {
  const std::vector<bool> completable = find_completable();
  for (Rule& rule : rules_) {
    if (rule.kind == Rule::Kind::kChoice) {
      std::erase_if(rule.parts, [&](RuleId part) { return !completable[part]; });
    } else if (rule.kind == Rule::Kind::kRepeat && !completable[rule.parts[0]]) {
      rule.count.most = 0;
    }
  }
  root_ = completable[root] ? root : kNothing;
  return completable[root];
}

}  // namespace minnow::text::grammar
