#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "llm/forward.h"

namespace minnow::llm {

class Generation;

/// Advances several replies of one model in one pass over its weights. Each gets exactly the reply
/// that it would get alone. One thread at a time may use it, along with their PrefixCache.
class Batch {
 public:
  explicit Batch(std::shared_ptr<const Model> model) : forward_(std::move(model)) {}

  /// Runs one pass. Every reply that is decoding takes a step; the prompts, in order, share what is
  /// left of `max_rows`, where 0 means the model's chunk size. A smaller number keeps replies
  /// flowing while a long prompt is read.
  ///
  /// A prompt stays out of passes while a picture of its is encoded. If that leaves nothing to run,
  /// the step waits a moment instead.
  ///
  /// It does not throw: a reply that fails or is cancelled finishes, and the others go on. If a
  /// shared pass fails, each of its replies takes those rows alone in the next steps.
  void step(std::span<Generation* const> generations, int64_t max_rows = 0);

 private:
  int64_t enlist(Generation& generation, int64_t max_rows);
  void run();

  Forward forward_;
  std::vector<Generation*> members_;
  std::vector<PassSegment> segments_;
};

}  // namespace minnow::llm
