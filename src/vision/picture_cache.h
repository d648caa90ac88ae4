#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "base/memory_claims.h"
#include "llm/media.h"

namespace minnow::vision {

/// The embeddings of the pictures most recently used, by their content. Threads may share it.
class PictureCache {
 public:
  /// The newest entry stays even if it alone is over the budget, unless memory is short.
  explicit PictureCache(int64_t budget_bytes) : budget_bytes_(budget_bytes) {}

  /// Null if it is not held.
  [[nodiscard]] std::shared_ptr<const llm::MediaRows> find(const ContentId& key);
  void insert(const ContentId& key, std::shared_ptr<const llm::MediaRows> value);

 private:
  struct Entry {
    ContentId key{};
    std::shared_ptr<const llm::MediaRows> value;
  };

  void drop_oldest();
  bool give_way();

  int64_t budget_bytes_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // The most recent first.
  int64_t bytes_ = 0;
  Expendable expendable_{[this] { return give_way(); }};
};

}  // namespace minnow::vision
