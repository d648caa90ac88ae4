#include "text/grammar/automaton.h"

#include <set>
#include <utility>

namespace minnow::text::grammar {
namespace {

// Alternatives that begin alike and nest double the parses at each level. Dropping the last ones
// narrows what may follow, but what is kept can still be completed.
constexpr size_t kMaxParses = 2048;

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
    for (const RuleId part : rule.parts) note(part);
  }
  for (int byte = 1; byte < 256; ++byte) {
    class_of_[byte] = class_of_[byte - 1] + (begins_class[byte] ? 1 : 0);
  }
  classes_ = class_of_.back() + 1;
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
    for (size_t i = frames.size(); i-- > 0;)
      ours = stack_of({frames[i].rule, frames[i].done, ours});
    stacks.push_back(ours);
  }
  return state_of(std::move(stacks));
}

size_t Automaton::bytes() const {
  return moves_.size() * sizeof(StateId) + states_.size() * 160 + stacks_.size() * 80 +
         expectations_ * 16;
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
    } else if (rule.kind == Kind::kEmpty) {
      resume(top.below);
    } else if (rule.kind == Kind::kPair) {
      pending.push_back({rule.parts[0], 0, stack_of({rule.parts[1], 0, top.below})});
    } else if (!seen.insert(top).second) {
      continue;
    } else if (rule.kind == Kind::kChoice) {
      for (size_t i = rule.parts.size(); i-- > 0;) pending.push_back({rule.parts[i], 0, top.below});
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

Automaton::StackId Automaton::stack_of(Frame frame) {
  const auto [entry, added] = stack_ids_.try_emplace(frame, static_cast<StackId>(stacks_.size()));
  if (added) stacks_.push_back(frame);
  return entry->second;
}

}  // namespace minnow::text::grammar
