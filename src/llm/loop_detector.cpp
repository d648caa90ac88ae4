#include "llm/loop_detector.h"

namespace minnow::llm {
namespace {

constexpr size_t kPhraseTokens = 8;
constexpr uint8_t kFreshUses = 3;
constexpr int kPhraseHashBits = 18;

size_t phrase_hash(std::span<const text::TokenId> phrase) {
  uint64_t hash = 1;
  for (const text::TokenId token : phrase) {
    hash = (hash + static_cast<uint64_t>(token)) * 0x9E3779B97F4A7C15ULL;
  }
  return hash >> (64 - kPhraseHashBits);
}

}  // namespace

bool LoopDetector::loops(std::span<const text::TokenId> text) {
  uses_.resize(size_t{1} << kPhraseHashBits);
  while (counted_ < text.size()) {
    if (++counted_ < kPhraseTokens) continue;
    uint8_t& uses = uses_[phrase_hash(text.first(counted_).last(kPhraseTokens))];
    stale_[counted_ % kWindow] = uses == kFreshUses;
    if (uses < kFreshUses) ++uses;
  }
  return stale_.count() >= kWindow * 3 / 4;
}

}  // namespace minnow::llm
