#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "formats/mnn/schema_generated.h"
#include "graph/dim.h"
#include "graph/matrix.h"

namespace minnow::mnn {

/// An index into a net's tensor names.
using TensorId = int;

/// Collects the ops of a .mnn graph. Each op has one output, and every tensor is tagged NCHW unless
/// it is converted.
class NetWriter {
 public:
  /// Until this is called, a tensor and its op are named by their number.
  void rename(TensorId tensor, const std::string& name);
  void mark_output(TensorId tensor, const std::string& name);

  TensorId add(schema::OpType type, std::vector<TensorId> inputs);
  template <typename Table>
  TensorId add(schema::OpType type, std::vector<TensorId> inputs, Table parameters) {
    const TensorId output = add(type, std::move(inputs));
    net_.ops.back()->parameters.Set(std::move(parameters));
    return output;
  }

  TensorId ints(const std::vector<int32_t>& elements, const std::vector<int32_t>& dims);
  /// A tensor [1].
  TensorId single(int64_t element) { return ints({narrow(element)}, {1}); }
  TensorId floats(std::vector<float> elements, std::vector<int32_t> dims);
  TensorId shape(TensorId x);
  /// One extent may vary.
  TensorId reshape(TensorId x, const Shape& to);
  TensorId transpose(TensorId x, std::vector<int> order);
  /// ONNX's Slice along one axis, with bounds that are tensors [1].
  TensorId slice(TensorId x, int axis, TensorId start, TensorId end, int64_t step = 1);
  TensorId concat(std::vector<TensorId> parts, int axis);
  TensorId unary(schema::UnaryKind kind, TensorId x);
  TensorId binary(schema::BinaryKind kind, TensorId a, TensorId b);
  TensorId convert(TensorId x, schema::Format from, schema::Format to);

  /// Has a convolution hold these weights itself, as floats. They are read only by save().
  void embed_weights(TensorId convolution, Matrix weights);

  /// Throws kUnsupported if the file would be over the format's 2 GB.
  void save(const std::filesystem::path& path) const;

  /// Throws kUnsupported if the number does not fit.
  [[nodiscard]] static int32_t narrow(int64_t number);
  /// Extents that vary become -1.
  [[nodiscard]] static std::vector<int32_t> dims_of(const Shape& shape);

 private:
  schema::NetT net_;
  std::map<TensorId, Matrix> embedded_;
  std::map<std::pair<std::vector<int32_t>, std::vector<int32_t>>, TensorId> int_constants_;
};

}  // namespace minnow::mnn
