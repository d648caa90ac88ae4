#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "llm/draft/indexed_text.h"

namespace minnow::llm {

/// The latest replies of each cache scope, to look up in. Accepted drafts show in the counts and
/// the timing, so what one scope finds never depends on another's text. Threads may share it.
class PastReplies {
 public:
  static constexpr int64_t kTokensOfScope = 32768;  // With their index, under 2 MB.
  static constexpr size_t kScopes = 32;             // The one that replied longest ago goes first.

  struct Sequel {
    int64_t matched = 0;          // The tokens before it that are the same as the query's last.
    std::vector<TokenId> tokens;  // They stop at the end of their reply.
  };

  void add(std::string_view scope, std::span<const TokenId> reply);
  void clear();

  /// Up to `count` tokens that followed the longest match for the end of `query`.
  [[nodiscard]] Sequel sequel(std::string_view scope, std::span<const TokenId> query,
                              int64_t count) const;

 private:
  struct Shelf {
    std::string scope;
    IndexedText text;
  };

  mutable std::mutex mutex_;
  std::list<Shelf> shelves_;  // The latest to be added to is first.
};

}  // namespace minnow::llm
