#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "llm/model.h"
#include "llm/transcript.h"

namespace minnow::llm {

/// Embeddings that stand in for those of some consecutive tokens, such as a picture's.
struct EmbeddedRows {
  int64_t first = 0;  // Counted from the start of the segment.
  std::span<const float> values;
  /// Empty, or what is added to these rows after each of the first layers: the first layer's rows,
  /// and each later layer's `deepstack_stride` floats further on.
  std::span<const float> deepstack;
  int64_t deepstack_stride = 0;
};

/// One conversation's part of a pass.
struct PassSegment {
  State* state = nullptr;
  std::span<const TokenId> tokens;         // One for each row.
  std::span<const EmbeddedRows> embedded;  // Sorted and disjoint.
  std::span<const Position> positions;     // Empty counts on from the state's length.
  int64_t logit_rows = 1;                  // Logits are wanted for this many of the last rows,
  int64_t hidden_rows = 0;                 // and hidden states for this many.
  int64_t tentative_rows = 0;              // How many of the last may be rewound; not all.
  int64_t mutual_rows = 0;                 // How many of the last see each other.
};

/// Runs passes of one model: prefill, decoding, verification and batching alike. It owns the memory
/// for them, and one thread at a time may use it. Results are valid until the next pass.
class Forward {
 public:
  explicit Forward(std::shared_ptr<const Model> model);

  [[nodiscard]] const Model& model() const { return *model_; }

  /// Advances each state by its segment. If it throws, see Runner::run for what becomes of them;
  /// but if the model's files changed during the pass, they have advanced and are worthless.
  /// A pass no larger than an earlier one allocates nothing.
  void run(std::span<const PassSegment> segments, const CancelToken* cancel = nullptr);
  void run(const PassSegment& segment, const CancelToken* cancel = nullptr) {
    run({&segment, 1}, cancel);
  }

  /// Runs any number of tokens in passes of the model's chunk size, and returns the logits after
  /// the last.
  std::span<const float> feed(State& state, std::span<const TokenId> tokens,
                              const CancelToken* cancel = nullptr);

  /// `row` counts the segment's wanted rows. Throws kNumeric if a logit is not finite.
  [[nodiscard]] std::span<const float> logits(int segment = 0, int64_t row = 0) const;
  /// The token of that row's largest logit, if the device has found it and all are finite. It
  /// spares reading the logits back.
  [[nodiscard]] std::optional<TokenId> best_token(int segment = 0, int64_t row = 0) const;
  /// All the segment's wanted rows, [hidden_rows, hidden_width].
  [[nodiscard]] std::span<const float> hidden(int segment = 0) const;
  /// What went in, [rows, width].
  [[nodiscard]] std::span<const float> embeddings(int segment = 0) const;
  /// The wall time of the pass.
  [[nodiscard]] double seconds() const { return seconds_; }

  /// As Runner::profile.
  std::vector<StepTiming> profile(bool on) { return runner_->profile(on); }

 private:
  /// Where a segment's rows are in the inputs and outputs.
  struct Place {
    int64_t first_row = 0;
    int64_t rows = 0;
    int64_t first_hidden = 0;
    int64_t hidden_rows = 0;
    int64_t first_logit = 0;
    int64_t logit_rows = 0;
  };

  /// The index of each role among the graph's inputs; -1 if it takes none.
  struct Ports {
    int embeddings = -1;
    int positions = -1;
    int deepstack = -1;
    int layer_embeddings = -1;
    int kept_rows = -1;
    int logit_rows = -1;
  };

  void run_unwatched(std::span<const PassSegment> segments, const CancelToken* cancel);
  void check(const PassSegment& segment) const;
  void pick_rows(const PassSegment& segment, int64_t first_row);
  void fill_embeddings(const PassSegment& segment, int64_t first_row);
  void fill_layer_embeddings(const PassSegment& segment, int64_t first_row);
  void fill_deepstack(const PassSegment& segment, int64_t first_row, int64_t all_rows);
  void fill_positions(const PassSegment& segment, int64_t first_row, int64_t all_rows);
  void size_inputs(int64_t rows);
  void bind(int64_t rows);

  std::shared_ptr<const Model> model_;
  std::unique_ptr<Runner> runner_;
  Ports ports_;
  int logits_output_ = -1;
  int hidden_output_ = -1;
  int best_token_output_ = -1;
  int best_logit_output_ = -1;
  int64_t deepstack_layers_ = 0;

  std::vector<Place> places_;
  std::vector<Segment> segments_;
  std::vector<int64_t> symbols_;
  std::vector<const void*> inputs_;
  std::vector<float> embeddings_;
  std::vector<float> layer_embeddings_;
  std::vector<float> deepstack_;
  std::vector<int32_t> positions_;
  std::vector<int32_t> kept_rows_;
  std::vector<int32_t> logit_rows_;
  double seconds_ = 0;
};

}  // namespace minnow::llm
