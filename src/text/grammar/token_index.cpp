#include "text/grammar/token_index.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/ascii.h"
#include "base/utf8.h"
#include "text/grammar/speller.h"

namespace minnow::text::grammar {
namespace {

constexpr std::array<CharRange, 4> kNotPlain = {{{0, 0x1F}, {'"', '"'}, {'<', '<'}, {'\\', '\\'}}};
constexpr size_t kMaxFollowedStates = 8;
constexpr size_t kMaxDictatedBytes = 64;

/// In characters; kUnbounded if the text is not plain.
int plain_length(std::string_view text) {
  int length = 0;
  for (; !text.empty(); ++length) {
    const Utf8Char next = first_char(text);
    const auto holds = [&](CharRange set) {
      return set.first <= next.code && next.code <= set.last;
    };
    if (next.status != Utf8Char::Status::kValid || std::ranges::any_of(kNotPlain, holds)) {
      return kUnbounded;
    }
    text.remove_prefix(next.bytes);
  }
  return length;
}

void add_token(TokenSet& set, TokenId token) { set[token / 64] |= uint64_t{1} << (token % 64); }

void add_state(std::vector<StateId>& states, StateId state) {
  if (std::ranges::find(states, state) == states.end()) states.push_back(state);
}

/// Moves the states over every byte of the span; false if one of them refuses one.
bool step_all(Automaton& automaton, std::vector<StateId>& states, ByteSpan span) {
  std::vector<StateId> reached;
  for (const StateId state : states) {
    for (int byte = span.first; byte <= span.last; ++byte) {
      const StateId next = automaton.step(state, static_cast<uint8_t>(byte));
      if (next == Automaton::kDead) return false;
      add_state(reached, next);
    }
  }
  states = std::move(reached);
  return true;
}

/// The byte that must come next; negative if there is a choice.
int only_byte(Automaton& automaton, StateId state) {
  int only = -1;
  if (automaton.accepts(state)) return -1;
  for (int byte = 0; byte < 256; ++byte) {
    if (automaton.step(state, static_cast<uint8_t>(byte)) == Automaton::kDead) continue;
    if (only >= 0) return -1;
    only = byte;
  }
  return only;
}

/// `first` and the bytes that must follow it, up to the last that closes a name or a tag. Past
/// that, how a word is cut may depend on letters that are still open. A tag's byte ends it.
std::string dictated_text(Automaton& automaton, StateId state, int first) {
  std::string text;
  for (int byte = first; byte >= 0 && text.size() < kMaxDictatedBytes;) {
    state = automaton.step(state, static_cast<uint8_t>(byte));
    if (state == Automaton::kDead) break;
    if (ReplyForm::is_tag_byte(static_cast<char>(byte))) return text;
    text += static_cast<char>(byte);
    byte = only_byte(automaton, state);
  }
  text.resize(text.find_last_of("\">=") + 1);
  return text;
}

}  // namespace

TokenIndex::TokenIndex(Tokenizer tokenizer, ReplyForm form)
    : tokenizer_(std::move(tokenizer)),
      form_(std::move(form)),
      plain_spans_(utf8_spans(inverse({kNotPlain.begin(), kNotPlain.end()}))) {
  std::array<std::vector<TokenId>, kPlainLengths.size() + 1> tokens;
  for (TokenId id = 0; id < tokenizer_.size(); ++id) {
    if (!is_text(id)) continue;
    const std::string_view bytes = this->bytes(id);
    // A token of raw bytes must not pass for a tag.
    if (form_.find_tag(id) == nullptr && std::ranges::any_of(bytes, ReplyForm::is_tag_byte))
      continue;
    if (trimmed_start(bytes).empty()) blank_tokens_.push_back(id);
    if (bytes.find(',', bytes.find('[')) != std::string_view::npos) listing_tokens_.push_back(id);
    longest_ = std::max(longest_, bytes.size());
    const auto* length = std::ranges::lower_bound(kPlainLengths, plain_length(bytes));
    tokens[length - kPlainLengths.begin()].push_back(id);
  }
  for (size_t i = 0; i < groups_.size(); ++i) fill(groups_[i], std::move(tokens[i]));
}

std::string_view TokenIndex::bytes(TokenId token) const {
  constexpr std::string_view kTagBytes = "\xF5\xF6\xF7\xF8\xF9\xFA\xFB\xFC\xFD\xFE\xFF";
  static_assert(static_cast<uint8_t>(kTagBytes[0]) == ReplyForm::kFirstTagByte);
  const ReplyForm::Tag* tag = form_.find_tag(token);
  return tag != nullptr ? kTagBytes.substr(tag - form_.tags.data(), 1) : tokenizer_.bytes(token);
}

bool TokenIndex::is_text(TokenId token) const {
  const std::span<const TokenId> stops = tokenizer_.stop_ids();
  return !tokenizer_.bytes(token).empty() &&
         (!tokenizer_.is_control(token) || form_.find_tag(token) != nullptr) &&
         std::ranges::find(stops, token) == stops.end();
}

void TokenIndex::fill(Group& group, std::vector<TokenId> tokens) {
  std::vector<std::pair<std::string_view, TokenId>> sorted(tokens.size());
  std::ranges::transform(tokens, sorted.begin(),
                         [&](TokenId id) { return std::pair(bytes(id), id); });
  std::ranges::sort(sorted);
  group.members.resize((tokenizer_.size() + 63) / 64);
  std::vector<size_t> path;
  const auto climb_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) group.trie[path.back()].end = group.trie.size();
  };
  std::string_view previous;
  for (const auto& [bytes, token] : sorted) {
    // A token that is spelt as the one before it gets a last node of its own.
    const size_t shared = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
    climb_to(std::min(shared, bytes.size() - 1));
    while (path.size() < bytes.size()) {
      const auto depth = static_cast<uint32_t>(path.size());
      path.push_back(group.trie.size());
      group.trie.push_back({static_cast<uint8_t>(bytes[depth]), depth, -1, 0});
    }
    group.trie.back().token = token;
    add_token(group.members, token);
    previous = bytes;
  }
  climb_to(0);
  group.trie.shrink_to_fit();
}

TokenSet TokenIndex::allowed(Automaton& automaton, StateId state) const {
  TokenSet set(groups_[0].members.size());
  const int reach = plain_reach(automaton, state);
  const LeastLengths least = least_lengths(automaton, state);
  for (size_t i = 0; i < groups_.size(); ++i) {
    if (i < kPlainLengths.size() && kPlainLengths[i] <= reach) {
      for (size_t word = 0; word < set.size(); ++word) set[word] |= groups_[i].members[word];
    } else {
      walk(groups_[i], automaton, state, least, set);
    }
  }
  if (automaton.accepts(state)) {
    for (const TokenId stop : tokenizer_.stop_ids()) add_token(set, stop);
  }
  return set;
}

TokenIndex::LeastLengths TokenIndex::least_lengths(Automaton& automaton, StateId state) const {
  LeastLengths least{};
  for (int first = 0; first < 256; ++first) {
    const std::string text = dictated_text(automaton, state, first);
    if (text.size() < 2) continue;
    // After a line break, a tokenizer that starts a text with a space leaves the word alone.
    const std::string lead = tokenizer_.adds_leading_space() ? "\n" : "";
    const std::vector<TokenId> tokens = tokenizer_.encode(lead + text);
    size_t index = tokens.size();
    size_t covered = 0;
    while (index > 0 && covered < text.size()) covered += tokenizer_.bytes(tokens[--index]).size();
    if (covered != text.size() || !is_text(tokens[index])) continue;
    const std::string_view piece = tokenizer_.bytes(tokens[index]);
    if (text.starts_with(piece)) least[first] = piece.size();
  }
  return least;
}

void TokenIndex::walk(const Group& group, Automaton& automaton, StateId state,
                      const LeastLengths& least, TokenSet& set) const {
  std::vector<StateId> by_depth(longest_ + 1, state);
  size_t least_here = 0;
  for (size_t at = 0; at < group.trie.size();) {
    const Node& node = group.trie[at];
    const StateId next = automaton.step(by_depth[node.depth], node.byte);
    if (next == Automaton::kDead) {
      at = node.end;
      continue;
    }
    if (node.depth == 0) least_here = least[node.byte];
    if (node.token >= 0 && node.depth + size_t{1} >= least_here) add_token(set, node.token);
    by_depth[node.depth + 1] = next;
    ++at;
  }
}

// A length up to which the state reads every plain text.
int TokenIndex::plain_reach(Automaton& automaton, StateId state) const {
  std::vector<StateId> states{state};
  for (int reach = 0; reach < kPlainLengths.back(); ++reach) {
    if (states.size() > kMaxFollowedStates) return reach;
    std::vector<StateId> next;
    for (const std::vector<ByteSpan>& character : plain_spans_) {
      std::vector<StateId> reached = states;
      for (const ByteSpan span : character) {
        if (!step_all(automaton, reached, span)) return reach;
      }
      for (const StateId one : reached) add_state(next, one);
    }
    if (next == states) break;
    states = std::move(next);
  }
  return kPlainLengths.back();
}

}  // namespace minnow::text::grammar
