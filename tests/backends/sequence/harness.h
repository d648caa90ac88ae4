#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/sequence/sequence_steps.h"
#include "execute/execute.h"

namespace minnow::test {

/// A graph's inputs, each [rows, width].
struct Rows {
  int64_t count = 0;
  std::vector<std::vector<float>> inputs;

  [[nodiscard]] Rows slice(int64_t begin, int64_t end) const;
  /// These rows and then `other`'s.
  [[nodiscard]] Rows then(const Rows& other) const;
};

/// Uniform in [low, high).
[[nodiscard]] std::vector<float> random_between(int64_t count, unsigned seed, float low,
                                                float high);
/// NaN if any difference is.
[[nodiscard]] double largest_difference(std::span<const float> actual,
                                        std::span<const double> expected);
/// One for each row of the sequence kernels' tables that this CPU can run.
[[nodiscard]] std::vector<Isa> kernel_isas();

/// Runs the Attention and recurrent nodes of a graph that has no other computation.
class Harness {
 public:
  /// Low precision is that of a model whose passes have many rows.
  Harness(Graph graph, Isa isa, CacheType cache_type, int threads = 1,
          Precision precision = Precision::kHigh);

  [[nodiscard]] std::unique_ptr<State> new_state() const { return cpu::make_state(layout_); }
  [[nodiscard]] size_t scratch_size() const { return scratch_.size(); }

  /// The last node's output.
  std::vector<float> run(const Rows& rows, std::span<const Segment> segments,
                         std::span<const int64_t> symbols);
  /// For a graph whose one symbol is its rows.
  std::vector<float> run(const Rows& rows, std::span<const Segment> segments);
  std::vector<float> feed(State& state, const Rows& rows, int64_t tentative_rows = 0);
  /// Cycles through the sizes of `chunks`, and joins the outputs.
  std::vector<float> feed_in_chunks(State& state, const Rows& rows,
                                    const std::vector<int64_t>& chunks);

 private:
  Graph graph_;
  std::shared_ptr<const cpu::StateLayout> layout_;
  std::vector<std::unique_ptr<cpu::Step>> steps_;  // By node; null for inputs.
  ThreadPool pool_;
  AlignedBuffer scratch_;
};

struct AttentionShape {
  int64_t heads;
  int64_t key_heads;
  int64_t key_size;
  int64_t value_size;

  /// Adds inputs q, k and v, and the op.
  ValueId add_to(GraphBuilder& builder, const Dim& rows, const op::Attention& options) const;
  [[nodiscard]] Graph graph(const op::Attention& options) const;
  [[nodiscard]] Rows random_rows(int64_t count, unsigned seed) const;
};

[[nodiscard]] op::Attention cached_attention(int64_t window = 0);

struct DeltaShape {
  int64_t key_heads;
  int64_t value_heads;
  int64_t key_size;
  int64_t value_size;
  int64_t taps;
  bool normalise = true;

  [[nodiscard]] int64_t channels() const {
    return 2 * key_heads * key_size + value_heads * value_size;
  }
  [[nodiscard]] std::vector<float> filter() const { return random_floats(channels() * taps, 99); }
  /// Adds inputs qkv, log decay and beta, and the op.
  ValueId add_to(GraphBuilder& builder, const Dim& rows) const;
  [[nodiscard]] Graph graph() const;
  [[nodiscard]] Rows random_rows(int64_t count, unsigned seed) const;
};

}  // namespace minnow::test
