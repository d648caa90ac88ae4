#include "text/grammar/matcher.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "base/ascii.h"
#include "text/grammar/dictation.h"

namespace minnow::text::grammar {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();

bool ends_with_digit(std::string_view text) {
  return !text.empty() && text.back() >= '0' && text.back() <= '9';
}

void keep_only(const TokenSet& allowed, std::span<float> logits) {
  for (size_t word = 0; word * 64 < logits.size(); ++word) {
    const std::span<float> block =
        logits.subspan(word * 64, std::min<size_t>(64, logits.size() - word * 64));
    if (word >= allowed.size() || allowed[word] == 0) {
      std::ranges::fill(block, kBanned);
      continue;
    }
    for (uint64_t banned = ~allowed[word]; banned != 0; banned &= banned - 1) {
      const auto bit = static_cast<size_t>(std::countr_zero(banned));
      if (bit < block.size()) block[bit] = kBanned;
    }
  }
}

}  // namespace

TokenGrammar::TokenGrammar(Grammar grammar, std::shared_ptr<const TokenIndex> index,
                           size_t cache_bytes)
    : grammar_(std::make_shared<const Grammar>(std::move(grammar))),
      index_(std::move(index)),
      cache_bytes_(cache_bytes),
      automaton_(std::make_shared<Automaton>(grammar_)) {}

Matcher::Matcher(std::shared_ptr<TokenGrammar> grammar) : shared_(std::move(grammar)) {
  const std::scoped_lock lock(shared_->mutex_);
  automaton_ = shared_->automaton_;
}

// Half of the cache is for states, and half for masks.
void Matcher::catch_up() {
  const size_t mask_bytes = shared_->masks_.size() * shared_->index_->tokenizer().size() / 8;
  if (mask_bytes > shared_->cache_bytes_ / 2) shared_->masks_.clear();
  if (shared_->automaton_->bytes() > shared_->cache_bytes_ / 2) {
    shared_->automaton_ = std::make_shared<Automaton>(shared_->grammar_);
    shared_->masks_.clear();
  }
  if (automaton_ == shared_->automaton_) return;
  state_ = shared_->automaton_->adopt(*automaton_, state_);
  automaton_ = shared_->automaton_;
}

void Matcher::mask(std::span<float> logits) {
  const std::scoped_lock lock(shared_->mutex_);
  catch_up();
  TokenSet& allowed = shared_->masks_[state_];
  if (allowed.empty()) allowed = shared_->index_->allowed(*automaton_, state_);
  const auto wanted = static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin());
  const float top = logits[wanted];
  keep_only(allowed, logits);
  ban_repeats(logits);
  const std::string_view text = shared_->index_->bytes(wanted);
  const bool wants_blank = trimmed_start(text).size() < text.size();
  if (automaton_->blanks_are_padding(state_) && (!wants_blank || automaton_->is_over(state_))) {
    for (const TokenId blank : shared_->index_->blank_tokens()) {
      if (blank < std::ssize(logits)) logits[blank] = kBanned;
    }
  }
  if (logits[wanted] == kBanned) end_value(wanted, top, logits);
}

// This depends on the reply's own text, so the masks that replies share cannot hold it.
void Matcher::ban_repeats(std::span<float> logits) const {
  const TokenIndex& index = *shared_->index_;
  const auto judge = [&](TokenId token) {
    DistinctItems items = items_;
    const StateId next = items.step(*automaton_, state_, index.bytes(token));
    if (next == Automaton::kDead || !items.can_go_on(*automaton_, next)) logits[token] = kBanned;
  };
  if (!items_.is_in_set()) {
    for (const TokenId token : index.listing_tokens()) {
      if (token < std::ssize(logits) && logits[token] != kBanned) judge(token);
    }
    return;
  }
  const std::bitset<256> risky = items_.risky_starts();
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] == kBanned || !index.is_text(token)) continue;
    const std::string_view text = index.bytes(token);
    if (risky[static_cast<uint8_t>(text[0])] ||
        text.find_first_of(DistinctItems::kItemEnds) != std::string_view::npos) {
      judge(token);
    }
  }
}

// A model that wants `",` or `5,` where only `}` may follow has finished its value. The runner-up
// might lengthen it, so the best token that ends the value takes the wanted token's logit.
void Matcher::end_value(TokenId wanted, float logit, std::span<float> logits) const {
  const TokenIndex& index = *shared_->index_;
  const std::string_view text = index.bytes(wanted);
  const std::string_view closing = text.substr(0, text.find('"') + 1);
  if (closing.empty() && !after_digit_) return;
  const auto ends_value = [&](TokenId token) {
    const std::string_view other = index.bytes(token);
    if (!closing.empty()) return other.starts_with(closing);
    return !index.is_text(token) || other.find_first_of(",}]\n") == 0;
  };
  float* heir = nullptr;
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] > (heir != nullptr ? *heir : kBanned) && ends_value(token))
      heir = &logits[token];
  }
  if (heir != nullptr) *heir = logit;
}

void Matcher::advance(TokenId token) {
  const std::scoped_lock lock(shared_->mutex_);
  const TokenIndex& index = *shared_->index_;
  const bool frames = index.tokenizer().is_control(token) && !index.is_text(token);
  state_ = frames ? Automaton::kDead : items_.step(*automaton_, state_, index.bytes(token));
  after_digit_ = ends_with_digit(index.bytes(token));
}

std::string Matcher::dictated(std::string_view written) const {
  const std::scoped_lock lock(shared_->mutex_);
  std::string text = dictation(*automaton_, state_, written);
  text.erase(std::ranges::find_if(text, ReplyForm::is_tag_byte), text.end());  // Tags are no text.
  return text;
}

bool Matcher::skip(std::string_view text) {
  const std::scoped_lock lock(shared_->mutex_);
  for (const char byte : text) {
    catch_up();  // A long text may reach more states than the cache holds.
    state_ = items_.step(*automaton_, state_, {&byte, 1});
    if (state_ == Automaton::kDead) return false;
  }
  after_digit_ = ends_with_digit(text);
  return items_.can_go_on(*automaton_, state_);
}

}  // namespace minnow::text::grammar
