#pragma once

#include <cstdint>

#include "base/error.h"
#include "base/memory_claims.h"
#include "llm/model.h"

namespace minnow::llm {

/// Checks the growth of one reply's state against the memory that is free, and allocates it. A
/// state on a GPU is not checked.
class ReplyMemory {
 public:
  explicit ReplyMemory(const Model& model);

  /// Throws kOutOfMemory if a prompt of this length could not be read even with nothing else to do.
  void check_could_read(int64_t rows) const;

  /// Gets what reading up to `end` takes, with room to begin a reply. False means that it cannot.
  [[nodiscard]] bool for_reading(State& state, int64_t end);
  /// Gets what the next of `tokens_left` tokens take, and returns for how many: 0 if it cannot.
  /// The last of them may have drafts too.
  [[nodiscard]] int64_t for_decoding(State& state, int64_t tokens_left);
  /// Call after each pass, with the state's length.
  void note_written(int64_t length);
  /// Call once the state has been freed or handed on.
  void release() { claim_.release(); }

  [[nodiscard]] bool has_rivals() const { return claim_.has_rivals(); }
  /// Why a prompt of `rows` was refused.
  [[nodiscard]] Error prompt_shortage(int64_t rows) const;

 private:
  // Each is for adding `rows` to a state of this length.
  [[nodiscard]] int64_t growth(int64_t length, int64_t rows) const;
  [[nodiscard]] int64_t bytes_for(int64_t length, int64_t rows) const;
  [[nodiscard]] int64_t bytes_to_read(int64_t length, int64_t rows) const;

  const Model& model_;
  bool on_host_;
  MemoryClaim claim_;
  int64_t claimed_end_ = 0;  // The state's length when all that is claimed has been written.
};

}  // namespace minnow::llm
