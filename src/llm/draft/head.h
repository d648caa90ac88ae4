#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "llm/draft/head_graph.h"
#include "llm/model.h"
#include "llm/transcript.h"

namespace minnow::llm {

/// Consecutive rows for a head: each pairs a hidden state with the embedding of the next token.
struct HeadRows {
  std::span<const float> embeddings;
  std::span<const float> hidden;
  std::span<const Position> positions;  // Those of the hidden states.
};

/// A multi-token-prediction head, loaded beside its trunk, with the memory to run it. One thread at
/// a time may use it.
class Head {
 public:
  /// `head` is from the trunk's read_head().
  Head(std::shared_ptr<const Model> trunk, HeadGraph head, const Monitor& monitor = {});

  [[nodiscard]] const Model& trunk() const { return *trunk_; }
  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  [[nodiscard]] int64_t weight_bytes() const { return weight_bytes_; }
  [[nodiscard]] bool can_guess(TokenId token) const { return guessable_[token]; }

  /// If not, embeddings and hidden states may have been taken for each other.
  [[nodiscard]] bool wiring_is_clear() const { return wiring_is_clear_; }
  void swap_inputs() { std::swap(embeddings_input_, hidden_input_); }

  /// It can be rewound to any length.
  [[nodiscard]] std::unique_ptr<State> new_state() const { return executable_->new_state(); }

  /// Adds the rows to the state, with no more work than their keys and values need.
  void take_in(State& state, const HeadRows& rows) { run(state, rows, 0); }
  /// The same, and gives the logits of the token after the last row's, by the trunk's ids. They are
  /// minus infinity for tokens that it cannot guess. Throws kNumeric if another is not finite.
  std::span<const float> predict(State& state, const HeadRows& rows);
  /// After predict(): the hidden state to pair with the token guessed. Valid until the next pass.
  [[nodiscard]] std::span<const float> hidden() const { return runner_->floats(1); }

 private:
  void run(State& state, const HeadRows& rows, int64_t wanted_rows);

  std::shared_ptr<const Model> trunk_;
  std::filesystem::path file_;
  std::vector<TokenId> tokens_;  // By logit.
  std::vector<bool> guessable_;  // By token.
  int64_t weight_bytes_ = 0;
  int64_t position_axes_ = 0;
  bool wiring_is_clear_ = false;
  std::shared_ptr<const Executable> executable_;
  std::unique_ptr<Runner> runner_;
  int embeddings_input_ = -1;
  int hidden_input_ = -1;
  int positions_input_ = -1;
  int kept_rows_input_ = -1;

  std::vector<int64_t> symbols_;
  std::vector<const void*> inputs_;
  std::vector<int32_t> positions_;
  std::vector<float> logits_;  // By token.
};

}  // namespace minnow::llm
