#pragma once

#include <string>
#include <utility>
#include <vector>

#include "formats/mnn/container.h"
#include "graph/builder.h"

// Reads constants and weights, wherever and however a file stores them.

namespace minnow::mnn {

/// Every float type runs as kF32; integers and booleans run as kI32.
[[nodiscard]] DType runtime_type(schema::DataType type);

[[nodiscard]] ValueId read_constant(const Container& file, const schema::Blob& blob,
                                    GraphBuilder& builder);

/// The gains and biases of a norm or a scaling. Either may be empty.
struct GainAndBias {
  std::vector<float> gain;
  std::vector<float> bias;
};

[[nodiscard]] GainAndBias read_gain_and_bias(const Container& file,
                                             const flatbuffers::Vector<float>* gain,
                                             const flatbuffers::Vector<float>* bias,
                                             const flatbuffers::Vector<int64_t>* external);

/// A convolution's weights, which stay in their file as one long row, and its bias.
class StoredFilter {
 public:
  StoredFilter(const Container& file, const schema::Convolution& convolution, std::string name);

  /// The number of weights.
  [[nodiscard]] int64_t size() const { return weights_.columns; }
  /// The weights cut into `rows` rows. An all-zero bias is dropped.
  [[nodiscard]] Projection with_rows(int64_t rows) const;

 private:
  Matrix weights_;
  std::vector<float> bias_;
};

}  // namespace minnow::mnn
