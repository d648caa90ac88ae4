#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "formats/mnn/write_graph.h"
#include "formats/mnn/write_net.h"
#include "formats/mnn/write_weights.h"

namespace minnow::mnn {

[[nodiscard]] Error no_spelling(std::string_view what);

/// The work of write_graph(). Nodes are spelt as MNN's own tools spell them, so that MNN's back
/// ends meet nothing new. Each spell() returns the tensor of the node's one output.
class GraphWriter {
 public:
  GraphWriter(const Graph& graph, std::filesystem::path path, const WriteOptions& options);

  std::map<std::string, StoredMatrix> write();

 private:
  static constexpr TensorId kNoTensor = -1;

  [[nodiscard]] const Shape& shape(ValueId value) const { return graph_.values[value].shape; }
  [[nodiscard]] TensorId operand(const Node& node, int index = 0) const {
    return tensors_[node.inputs[index]];
  }

  template <typename Other>
  TensorId spell(const Other& /*op*/, const Node& /*node*/) {
    throw no_spelling(Other::kName);
  }

  // ---- write_graph.cpp

  void declare(const Port& port);
  /// A tensor [1], read from the shape of the latest value that has this extent.
  TensorId measured(const Dim& extent);
  TensorId reshape(TensorId x, const Shape& to);
  TensorId reshaped(ValueId value, const Shape& to) { return reshape(tensors_[value], to); }
  TensorId spell(const op::Constant& /*op*/, const Node& node);
  TensorId spell(const op::Ints& /*op*/, const Node& node);
  TensorId spell(const op::ReadSymbols& /*op*/, const Node& node);
  TensorId spell(const op::Reshape& /*op*/, const Node& node);
  TensorId spell(const op::Slice& /*op*/, const Node& node);
  TensorId spell(const op::Transpose& /*op*/, const Node& node);
  TensorId spell(const op::Concat& /*op*/, const Node& node);
  TensorId spell(const op::Gather& /*op*/, const Node& node);
  TensorId spell(const op::Unary& /*op*/, const Node& node);
  TensorId spell(const op::Binary& /*op*/, const Node& node);
  TensorId spell(const op::Cast& /*op*/, const Node& node);
  TensorId spell(const op::Reduce& /*op*/, const Node& node);

  // ---- write_layers.cpp

  /// With an axis of 1 in front, as MNN's transformer ops take their operands.
  TensorId batched(ValueId value);
  /// A channels-last picture as MNN's picture ops take it, and the reverse.
  TensorId packed_picture(ValueId value);
  TensorId unpacked_picture(TensorId packed);
  TensorId convolve(TensorId packed, const Node& node, const Projection& filter,
                    const Window& window = {});
  TensorId attend_plainly(const op::Attention& attention, const Node& node);
  TensorId spell(const op::Norm& /*op*/, const Node& node);
  TensorId spell(const op::Linear& /*op*/, const Node& node);
  TensorId spell(const op::Conv2d& /*op*/, const Node& node);
  TensorId spell(const op::Resize& /*op*/, const Node& node);
  TensorId spell(const op::Rope& /*op*/, const Node& node);
  TensorId spell(const op::Attention& /*op*/, const Node& node);
  TensorId spell(const op::LinearAttention& /*op*/, const Node& node);
  TensorId spell(const op::ShortConv& /*op*/, const Node& node);

  const Graph& graph_;
  const WriteOptions& options_;
  std::filesystem::path path_;
  NetWriter net_;
  std::optional<WeightWriter> weights_;   // Absent if the graph is self-contained.
  std::vector<TensorId> tensors_;         // By ValueId.
  std::map<SymbolId, TensorId> symbols_;  // Those read from data.
  std::map<ValueId, TensorId> packed_;    // Inputs of Linear ops, as convolutions take them.
  std::map<ValueId, TensorId> spread_;    // Cosines and sines, shaped to broadcast over heads.
  std::map<std::string, StoredMatrix> stored_;
};

}  // namespace minnow::mnn
