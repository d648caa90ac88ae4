#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "base/monitor.h"
#include "llm/batch.h"
#include "llm/generation.h"
#include "llm/prefix_cache.h"
#include "llm/prompt.h"
#include "llm/reply.h"

namespace minnow::llm {

/// Drives one reply at a time on the calling thread, for tests of what lies below the scheduler.
/// Every reply is exactly what a fresh Conversation would give.
class Conversation {
 public:
  /// See PrefixCache for `drafter` and `cache_budget`. For a single reply, 0 is the fastest budget.
  explicit Conversation(std::shared_ptr<const Model> model,
                        std::unique_ptr<DraftPolicy> drafter = nullptr,
                        int64_t cache_budget = PrefixCache::default_budget())
      : batch_(model), cache_(std::move(model), std::move(drafter), cache_budget) {}

  [[nodiscard]] const Model& model() const { return *cache_.model(); }

  /// `monitor` hears of the prompt's progress. Cancelling through it does not throw: it gives the
  /// reply so far. After that, or after an Error, the conversation is still usable.
  Reply reply(Prompt prompt, const ReplyOptions& options = {}, const Monitor& monitor = {}) {
    Generation generation(cache_, std::move(prompt), options, monitor);
    Generation* const alone[] = {&generation};
    while (!generation.finished()) batch_.step(alone);
    return generation.take_reply();
  }

  /// Frees what is remembered of earlier replies.
  void clear() { cache_.clear(); }

 private:
  Batch batch_;
  PrefixCache cache_;
};

}  // namespace minnow::llm
