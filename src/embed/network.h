#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "embed/encoder_parts.h"
#include "runtime/backend.h"

// Runs framed texts through a body, its pooling and its head. Texts lie end to end in a pass, each
// a segment, so nothing is padded. With 8 rows a pass, texts of 3, 4 and 10 tokens go as
//
//   BERT    [a a a b b b b]    [c c c c c c c c c c]        attention needs the whole text
//   Qwen3   [a a a b b b b c]  [c c c c c c c c]  [c]       its state carries a text over
//
// Only attention sees where a segment ends, so a text's result is the same in any company.

namespace minnow::embed {

struct NetworkOptions {
  LoadOptions load;
  bool fuse = true;
  int64_t pass_rows = 512;
};

/// Any number of threads may share one. Their passes take turns.
class Network {
 public:
  /// Takes the graphs out of `parts`.
  Network(EncoderParts& parts, Backend& backend, const NetworkOptions& options);

  /// The numbers in one text's result.
  [[nodiscard]] int64_t result_size() const { return result_size_; }
  [[nodiscard]] bool joins_texts() const { return joins_texts_; }
  /// Of the body's matrices and of a full pass.
  [[nodiscard]] int64_t bytes() const { return bytes_; }

  /// The results, one after another. Throws kNumeric if one is not finite.
  [[nodiscard]] std::vector<float> run(std::span<const Sequence> texts,
                                       const Monitor& monitor) const;

 private:
  struct Job;

  void plan_pass(Job& job) const;
  void run_pass(Job& job, const CancelToken* cancel) const;
  void pool(Job& job) const;
  void finish_text(Job& job) const;
  [[nodiscard]] bool picks_one_row() const {
    return pooling_ == Pooling::kFirst || pooling_ == Pooling::kLast;
  }

  std::shared_ptr<FileWatch> files_;
  std::shared_ptr<const Matrix> embeddings_;
  Pooling pooling_;
  int64_t pass_rows_;
  bool joins_texts_ = false;
  bool carries_texts_ = false;  // Whether a text may go on in the next pass.
  int64_t most_texts_ = 1;      // In one pass.
  int64_t state_bytes_per_row_ = 0;
  int64_t result_size_ = 0;
  int64_t bytes_ = 0;
  std::shared_ptr<const Executable> body_;
  std::shared_ptr<const Executable> head_;  // May be null.

  // The runners belong to the thread whose ticket is being served. A mutex would let a long request
  // keep them from a short one.
  std::unique_ptr<Runner> body_runner_;
  std::unique_ptr<Runner> head_runner_;
  mutable std::atomic<uint32_t> next_ticket_{0};
  mutable std::atomic<uint32_t> serving_{0};
};

}  // namespace minnow::embed
