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
  /// Products of each format and epilogue, with sizes that fill no tile evenly.
  [[nodiscard]] static Probe of_products(Backend& backend, Precision precision);
  /// Normed products of a real model's size, one after another.
  [[nodiscard]] static Probe for_timing(Backend& backend, Precision precision);

  /// Any number of rows begins with the same ones.
  void run(int64_t rows);
  /// Those of the latest run.
  [[nodiscard]] std::vector<std::vector<float>> outputs() const;

 private:
  using Body = FunctionRef<std::vector<ValueId>(GraphBuilder&, ValueId)>;

  Probe(Backend& backend, Precision precision, int64_t width, Body body);

  int64_t width_;
  int outputs_ = 0;
  std::vector<float> input_;
  std::unique_ptr<State> state_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace minnow::gpu
