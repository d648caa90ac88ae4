#pragma once

#include <cstdint>
#include <vector>

#include "base/error.h"
#include "formats/mnn/importer.h"

// A lowering spells one MNN op in the ops of the IR.

namespace minnow::mnn {

/// One op of the file, with its operands. Asking for what it lacks throws kBadModel.
class OpContext {
 public:
  OpContext(Importer& owner, const schema::Op& source, std::vector<Operand> inputs)
      : importer(owner), builder(owner.builder()), op(source), inputs_(std::move(inputs)) {}

  Importer& importer;
  GraphBuilder& builder;
  const schema::Op& op;

  template <typename T>
  [[nodiscard]] const T& parameters() const {
    const T* table = op.parameters_as<T>();
    if (table == nullptr) throw Error(ErrorCode::kBadModel, "its parameters are missing");
    return *table;
  }

  [[nodiscard]] int input_count() const { return static_cast<int>(inputs_.size()); }
  [[nodiscard]] bool has_input(int index) const;
  [[nodiscard]] Operand operand(int index = 0) const;
  [[nodiscard]] ValueId input(int index = 0) const { return operand(index).value; }
  [[nodiscard]] std::vector<ValueId> all_inputs() const;
  /// Whether the input is tagged NC4HW4.
  [[nodiscard]] bool is_packed(int index = 0) const;

  /// The elements of an integer input: offsets of any sign, or extents that are not negative unless
  /// they are known at load.
  [[nodiscard]] std::vector<Dim> offsets(int index) const;
  [[nodiscard]] std::vector<Dim> extents(int index) const;
  /// The elements of an input that must be known at load, and its only element.
  [[nodiscard]] std::vector<int> constant_ints(int index) const;
  [[nodiscard]] int constant_int(int index) const;
  [[nodiscard]] std::vector<float> constant_floats(int index) const;

  /// How many outputs the file lists.
  [[nodiscard]] int output_count() const { return size_of(op.outputs()); }
  /// Appends an output, by default with the first input's format.
  void add_output(ValueId value) { add_output(value, operand().format); }
  void add_output(ValueId value, schema::Format format) { outputs_.push_back({value, format}); }
  [[nodiscard]] const std::vector<Operand>& outputs() const { return outputs_; }

 private:
  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
};

/// For the value of an enum or a mode that Minnow does not implement.
template <typename Kind>
[[nodiscard]] Error unsupported_kind(std::string_view what, Kind kind) {
  return {ErrorCode::kUnsupported, "{} {} is not supported", what, static_cast<int>(kind)};
}

/// `value` itself; throws kBadModel unless it is at least 1.
int64_t positive(int64_t value, std::string_view what);

using Lowering = void (*)(OpContext&);

// Each gives null for the ops of the other families.
[[nodiscard]] Lowering find_shape_op(schema::OpType type);
[[nodiscard]] Lowering find_slice_op(schema::OpType type);
[[nodiscard]] Lowering find_indexing_op(schema::OpType type);
[[nodiscard]] Lowering find_arithmetic_op(schema::OpType type);
[[nodiscard]] Lowering find_norm_op(schema::OpType type);
[[nodiscard]] Lowering find_convolution_op(schema::OpType type);
[[nodiscard]] Lowering find_picture_op(schema::OpType type);
[[nodiscard]] Lowering find_transformer_op(schema::OpType type);
[[nodiscard]] Lowering find_control_op(schema::OpType type);

void lower_experts(OpContext& context);

/// Passes the arguments to the subgraph's inputs in order, and returns all its outputs.
std::vector<Operand> call_subgraph(const OpContext& context, const schema::SubGraph& graph,
                                   const std::vector<Operand>& arguments);

// The parts of which MNN's fused ops are made.
[[nodiscard]] op::Norm read_norm(const OpContext& context, const schema::LayerNorm& norm);
ValueId apply_layer_norm(const OpContext& context, const schema::LayerNorm& norm, Operand x);
ValueId apply_convolution(const OpContext& context, const schema::Convolution& convolution,
                          Operand x);

}  // namespace minnow::mnn
