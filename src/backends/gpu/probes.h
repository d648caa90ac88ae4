#pragma once

#include <memory>
#include <vector>

#include "graph/builder.h"
#include "runtime/backend.h"

// Small made-up networks, by which a device is checked and timed.

namespace minnow::gpu {

/// A graph from [rows, width] to some outputs, loaded.
class Probe {
 public:
  /// A transformer layer, with a cache.
  [[nodiscard]] static Probe of_attention(Backend& backend);
  /// The best of a row as long as a vocabulary, and its place.
  [[nodiscard]] static Probe of_greedy_choice(Backend& backend);
  /// Products of each format and epilogue, with sizes that fill no tile evenly.
  [[nodiscard]] static Probe of_products(Backend& backend, Precision precision);
  /// Normed products of a real model's size, one after another. If there is a `folder`, their
  /// weights are kept there as a model's would be.
  [[nodiscard]] static Probe for_timing(Backend& backend, const std::filesystem::path& folder = {});

  /// Any number of rows begins with the same ones, unless it is given others.
  void run(int64_t rows, bool other_inputs = false);
  /// Those of the latest run.
  [[nodiscard]] std::vector<std::vector<float>> outputs() const;

 private:
  using Body = FunctionRef<std::vector<ValueId>(GraphBuilder&, ValueId)>;

  Probe(Backend& backend, Precision precision, int64_t width, Body body,
        const std::filesystem::path& cache_dir = {});

  int64_t width_;
  int outputs_ = 0;
  std::vector<float> input_;  // One row longer than any run.
  std::unique_ptr<State> state_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace minnow::gpu
