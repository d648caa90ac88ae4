#include "text/grammar/automaton.h"

#include <algorithm>
#include <set>
#include <utility>

namespace minnow::text::grammar {
namespace {

// Alternatives that begin alike and nest double the parses at each level. Dropping the last ones
// narrows what may follow, but what is kept can still be completed.
constexpr size_t kMaxParses = 2048;

bool holds_blank(ByteSpan bytes) {
  return std::ranges::any_of(std::string_view(" \t\r\n"), [&](char blank) {
    return bytes.first <= blank && blank <= bytes.last;
  });
}

}  // namespace

Automaton::Automaton(std::shared_ptr<const Grammar> grammar) : grammar_(std::move(grammar)) {
  std::array<bool, 257> begins_class{};
  const std::vector<Grammar::Rule>& rules = grammar_->rules();
  const auto note = [&](RuleId id) {
    if (rules[id].kind != Grammar::Rule::Kind::kByte) return;
    begins_class[rules[id].bytes.first] = begins_class[rules[id].bytes.last + 1] = true;
  };
  note(grammar_->root());
  for (const Grammar::Rule& rule : rules) {
    note(rule.separator);
    for (const RuleId part : rule.parts) note(part);
  }
  for (int byte = 1; byte < 256; ++byte) {
    class_of_[byte] = class_of_[byte - 1] + (begins_class[byte] ? 1 : 0);
  }
  classes_ = class_of_.back() + 1;
  index_of({});
  state_of({});
  state_of({stack_of({grammar_->root(), 0, kBottom})});
}

StateId Automaton::step(StateId state, std::string_view bytes) {
  for (const char byte : bytes) state = step(state, static_cast<uint8_t>(byte));
  return state;
}

StateId Automaton::adopt(const Automaton& other, StateId state) {
  std::vector<StackId> stacks;
  for (StackId theirs : *other.states_[state].stacks) {
    std::vector<Frame> frames;
    for (; theirs != kBottom; theirs = frames.back().below) frames.push_back(other.stacks_[theirs]);
    StackId ours = kBottom;
    for (size_t i = frames.size(); i-- > 0;) {
      const auto [rule, done, below] = frames[i];
      const bool has_members = grammar_->rules()[rule].kind == Grammar::Rule::Kind::kMembers;
      ours = stack_of({rule, has_members ? index_of(*other.progress_[done]) : done, ours});
    }
    stacks.push_back(ours);
  }
  return state_of(std::move(stacks));
}

size_t Automaton::bytes() const {
  return moves_.size() * sizeof(StateId) + states_.size() * 160 + stacks_.size() * 80 +
         expectations_ * 16 + progress_bytes_;
}

StateId Automaton::find_move(StateId state, uint8_t byte) {
  std::vector<StackId> stacks;
  std::set<StackId> seen;
  for (const auto& [bytes, then] : states_[state].expects) {
    if (byte < bytes.first || byte > bytes.last || !seen.insert(then).second) continue;
    stacks.push_back(then);
    if (stacks.size() == kMaxParses) break;
  }
  const StateId next = state_of(std::move(stacks));
  return moves_[state * classes_ + class_of_[byte]] = next;
}

StateId Automaton::state_of(std::vector<StackId> stacks) {
  const auto [entry, added] =
      state_ids_.try_emplace(std::move(stacks), static_cast<StateId>(states_.size()));
  if (added) {
    expand(states_.emplace_back(State{.stacks = &entry->first}));
    moves_.resize(moves_.size() + classes_, -1);
  }
  return entry->second;
}

// Unfolds the top of each stack until it is a byte.
void Automaton::expand(State& state) {
  using Kind = Grammar::Rule::Kind;
  std::vector<Frame> pending;
  const auto resume = [&](StackId stack) {
    state.accepts |= stack == kBottom;
    if (stack != kBottom) pending.push_back(stacks_[stack]);
  };
  for (size_t i = state.stacks->size(); i-- > 0;) resume((*state.stacks)[i]);
  std::set<Frame> seen;
  while (!pending.empty()) {
    const Frame top = pending.back();
    pending.pop_back();
    const Grammar::Rule& rule = grammar_->rules()[top.rule];
    if (rule.kind == Kind::kByte) {
      state.expects.push_back({rule.bytes, top.below});
      state.reads_text |= !rule.is_padding;
      state.reads_blank |= !rule.is_padding && holds_blank(rule.bytes);
    } else if (rule.kind == Kind::kEmpty || rule.kind == Kind::kSetMark) {
      state.opens_set |= rule.kind == Kind::kSetMark;
      resume(top.below);
    } else if (rule.kind == Kind::kPair) {
      pending.push_back({rule.parts[0], 0, stack_of({rule.parts[1], 0, top.below})});
    } else if (!seen.insert(top).second) {
      continue;
    } else if (rule.kind == Kind::kChoice) {
      for (size_t i = rule.parts.size(); i-- > 0;) pending.push_back({rule.parts[i], 0, top.below});
    } else if (rule.kind == Kind::kMembers) {
      if (expand_members(top, pending)) resume(top.below);
    } else {
      const bool enough = top.done >= rule.count.least;
      if (enough) resume(top.below);
      if (top.done == rule.count.most) continue;
      const int32_t done = enough && rule.count.most == kUnbounded ? top.done : top.done + 1;
      pending.push_back({rule.parts[0], 0, stack_of({top.rule, done, top.below})});
    }
  }
  expectations_ += state.expects.size();
}

bool Automaton::expand_members(Frame top, std::vector<Frame>& pending) {
  const Grammar::Rule& rule = grammar_->rules()[top.rule];
  Progress at = *progress_[top.done];
  const bool separated = std::exchange(at.separated, false);
  const bool needs_separator = !separated && !at.written.empty();
  at.written.resize(rule.parts.size());
  int32_t distinct = 0;
  int32_t owed = 0;
  size_t reach = rule.parts.size();  // The parts from here on wait for a leading one.
  for (size_t i = rule.parts.size(); i-- > 0;) {
    distinct += at.written[i] ? 1 : 0;
    owed += !at.written[i] && is_owed(rule.presences[i]) ? 1 : 0;
    if (!at.written[i] && rule.presences[i] == Presence::kLeading) reach = i + 1;
  }
  const bool may_end = !separated && owed == 0 && distinct >= rule.count.least;
  for (size_t i = reach; i-- > 0;) {
    const bool again = at.written[i];
    if (rule.parts[i] == Grammar::kNothing) continue;
    if (again && rule.presences[i] != Presence::kRepeatable) continue;
    const int32_t still_needed = std::max({owed - (is_owed(rule.presences[i]) ? 1 : 0),
                                           rule.count.least - distinct - (again ? 0 : 1), 0});
    if (still_needed >= rule.count.most - distinct - at.repeats) continue;
    Progress next = at;
    next.separated = needs_separator;
    if (!needs_separator) {
      next.written[i] = true;
      next.repeats += again && rule.count.most != kUnbounded ? 1 : 0;
    }
    const StackId then = stack_of({top.rule, index_of(std::move(next)), top.below});
    pending.push_back({needs_separator ? rule.separator : rule.parts[i], 0, then});
    if (needs_separator) break;
  }
  return may_end;
}

int32_t Automaton::index_of(Progress progress) {
  const auto [entry, added] =
      progress_ids_.try_emplace(std::move(progress), static_cast<int32_t>(progress_.size()));
  if (added) {
    progress_.push_back(&entry->first);
    progress_bytes_ += 128 + entry->first.written.size() / 8;
  }
  return entry->second;
}

Automaton::StackId Automaton::stack_of(Frame frame) {
  const auto [entry, added] = stack_ids_.try_emplace(frame, static_cast<StackId>(stacks_.size()));
  if (added) stacks_.push_back(frame);
  return entry->second;
}

}  // namespace minnow::text::grammar
