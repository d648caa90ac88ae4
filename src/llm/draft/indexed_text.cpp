#include "llm/draft/indexed_text.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace minnow::llm {
namespace {

constexpr int kCandidatesTried = 8;
constexpr int64_t kLongestMatch = 64;
constexpr size_t kFirstTableSize = 256;

}  // namespace

size_t IndexedText::Chains::slot(std::span<const TokenId> text) const {
  uint64_t hash = 0;
  for (const TokenId token : text.last(std::min(length, text.size()))) {
    hash = (std::rotl(hash, 21) + static_cast<uint32_t>(token) + 1) * 0x9E3779B97F4A7C15;
  }
  return (hash >> 32) & (latest.size() - 1);
}

void IndexedText::append(TokenId token) {
  tokens_.push_back(token);
  for (Chains& chains : chains_) {
    if (tokens_.size() > chains.latest.size()) {
      chains.latest.assign(std::max(kFirstTableSize, 2 * chains.latest.size()), 0);
      chains.earlier.clear();
    }
    while (chains.earlier.size() < tokens_.size()) {
      const auto end = static_cast<int32_t>(chains.earlier.size() + 1);
      chains.earlier.push_back(std::exchange(chains.latest[chains.slot(tokens().first(end))], end));
    }
  }
}

void IndexedText::cut_to(int64_t length) {
  for (; size() > length; tokens_.pop_back()) {
    for (Chains& chains : chains_) {
      chains.latest[chains.slot(tokens_)] = chains.earlier.back();
      chains.earlier.pop_back();
    }
  }
}

int64_t IndexedText::matched(int64_t end, std::span<const TokenId> query) const {
  const int64_t most = std::min({end, int64_t{std::ssize(query)}, kLongestMatch});
  int64_t count = 0;
  while (count < most && tokens_[end - 1 - count] == query[query.size() - 1 - count]) ++count;
  return count;
}

IndexedText::Match IndexedText::longest_match(std::span<const TokenId> query, Match best) const {
  if (tokens_.empty()) return best;
  for (const Chains& chains : chains_) {
    int64_t end = chains.latest[chains.slot(query)];
    if (end == size()) end = chains.earlier[end - 1];
    for (int tried = 0; tried < kCandidatesTried && end > 0; ++tried) {
      if (const int64_t length = matched(end, query); length > best.length) best = {end, length};
      end = chains.earlier[end - 1];
    }
    if (std::cmp_greater_equal(best.length, chains.length)) break;
  }
  return best;
}

}  // namespace minnow::llm
