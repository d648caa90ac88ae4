#include "llm/draft/past_replies.h"

#include <algorithm>
#include <utility>

namespace minnow::llm {
namespace {

constexpr TokenId kEndOfReply = -1;

std::span<const TokenId> latest_half(std::span<const TokenId> tokens) {
  return tokens.last(std::min<size_t>(tokens.size(), PastReplies::kTokensOfScope / 2 - 1));
}

}  // namespace

void PastReplies::add(std::string_view scope, std::span<const TokenId> reply) {
  if (reply.size() < 2) return;
  reply = latest_half(reply);
  const std::scoped_lock lock(mutex_);
  // The shelf is off the list meanwhile, so that a failed allocation leaves no broken index there.
  std::list<Shelf> taken;
  if (const auto found = std::ranges::find(shelves_, scope, &Shelf::scope);
      found != shelves_.end()) {
    taken.splice(taken.begin(), shelves_, found);
  } else {
    taken.push_back({std::string(scope)});
  }
  IndexedText& text = taken.front().text;
  if (text.size() + std::ssize(reply) >= kTokensOfScope) {
    const IndexedText full = std::exchange(text, {});
    for (const TokenId token : latest_half(full.tokens())) text.append(token);
  }
  for (const TokenId token : reply) text.append(token);
  text.append(kEndOfReply);
  shelves_.splice(shelves_.begin(), taken);
  if (shelves_.size() > kScopes) shelves_.pop_back();
}

void PastReplies::clear() {
  const std::scoped_lock lock(mutex_);
  shelves_.clear();
}

PastReplies::Sequel PastReplies::sequel(std::string_view scope, std::span<const TokenId> query,
                                        int64_t count) const {
  const std::scoped_lock lock(mutex_);
  const auto shelf = std::ranges::find(shelves_, scope, &Shelf::scope);
  if (shelf == shelves_.end()) return {};
  const IndexedText::Match match = shelf->text.longest_match(query, {});
  if (match.length == 0) return {};
  const auto first = shelf->text.tokens().begin() + match.end;
  const auto last = first + std::min(count, shelf->text.size() - match.end);
  return {match.length, {first, std::find(first, last, kEndOfReply)}};
}

}  // namespace minnow::llm
