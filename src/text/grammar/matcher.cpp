#include "text/grammar/matcher.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

namespace minnow::text::grammar {
namespace {

void keep_only(const TokenSet& allowed, std::span<float> logits) {
  constexpr float kBanned = -std::numeric_limits<float>::infinity();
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
  keep_only(allowed, logits);
}

void Matcher::advance(TokenId token) {
  const std::scoped_lock lock(shared_->mutex_);
  const Tokenizer& tokenizer = shared_->index_->tokenizer();
  state_ = tokenizer.is_control(token) ? Automaton::kDead
                                       : automaton_->step(state_, tokenizer.bytes(token));
}

bool Matcher::skip(std::string_view text) {
  const std::scoped_lock lock(shared_->mutex_);
  for (const char byte : text) {
    catch_up();  // A long text may reach more states than the cache holds.
    state_ = automaton_->step(state_, static_cast<uint8_t>(byte));
    if (state_ == Automaton::kDead) return false;
  }
  return true;
}

}  // namespace minnow::text::grammar
