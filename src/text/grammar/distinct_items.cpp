#include "text/grammar/distinct_items.h"

#include <algorithm>
#include <utility>

#include "text/output/reply_form.h"

namespace minnow::text::grammar {
namespace {

/// Whether it opens with a quote, or with the tag that a marked notation has for one.
bool is_string_item(std::string_view item) {
  return !item.empty() && (item[0] == '"' || ReplyForm::is_tag_byte(item[0]));
}

}  // namespace

StateId DistinctItems::step(Automaton& automaton, StateId state, std::string_view bytes) {
  for (const char byte : bytes) {
    state = automaton.step(state, static_cast<uint8_t>(byte));
    if (state == Automaton::kDead || (is_in_set() && !read(byte))) return Automaton::kDead;
    if (automaton.opens_set(state)) {
      *this = {};
      earlier_ = std::make_shared<const std::vector<std::string>>();
    }
  }
  return state;
}

bool DistinctItems::read(char byte) {
  if (is_string_item(item_)) {
    const bool closes = byte == item_[0] && !escaped_;
    escaped_ = item_[0] == '"' && byte == '\\' && !escaped_;
    item_ += byte;
    return !closes || end_item();
  }
  if (std::string_view(" \t\r\n,]{[").find(byte) == std::string_view::npos) {
    item_ += byte;
    return true;
  }
  if (!item_.empty() && !end_item()) return false;
  after_comma_ |= byte == ',';
  // A set holds no objects or arrays, so their opening shows that another alternative was meant.
  if (byte == ']' || byte == '{' || byte == '[') *this = {};
  return true;
}

bool DistinctItems::end_item() {
  if (std::ranges::find(*earlier_, item_) != earlier_->end()) return false;
  auto items = std::make_shared<std::vector<std::string>>(*earlier_);
  items->push_back(std::exchange(item_, {}));
  earlier_ = std::move(items);
  after_comma_ = false;
  return true;
}

bool DistinctItems::may_repeat() const {
  return after_comma_ && std::ranges::any_of(*earlier_, [&](const std::string& one) {
           return one.starts_with(item_);
         });
}

// The search goes only along the earlier items, and ends at the first byte that leaves them.
bool DistinctItems::can_go_on(Automaton& automaton, StateId state) const {
  if (!may_repeat()) return true;
  std::vector<std::pair<DistinctItems, StateId>> pending{{*this, state}};
  while (!pending.empty()) {
    const auto [items, from] = std::move(pending.back());
    pending.pop_back();
    for (int value = '\n'; value < 256; ++value) {
      // Padding can be left out, save for the line feed that a carriage return needs.
      if (items.item_.empty() && value != '\n' && value <= ' ') continue;
      if (automaton.step(from, static_cast<uint8_t>(value)) == Automaton::kDead) continue;
      DistinctItems next = items;
      const auto byte = static_cast<char>(value);
      const StateId to = next.step(automaton, from, {&byte, 1});
      if (to == Automaton::kDead) continue;
      if (!next.may_repeat()) return true;
      pending.emplace_back(std::move(next), to);
    }
  }
  return false;
}

std::bitset<256> DistinctItems::risky_starts() const {
  std::bitset<256> starts;
  if (!may_repeat()) return starts;
  if (!is_string_item(item_)) return starts.set();
  for (const std::string& one : *earlier_) {
    if (one.starts_with(item_)) starts.set(static_cast<uint8_t>(one[item_.size()]));
  }
  return starts;
}

}  // namespace minnow::text::grammar
