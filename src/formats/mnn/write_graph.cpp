#include "formats/mnn/write_graph.h"

#include <algorithm>
#include <variant>

#include "formats/mnn/write_nodes.h"

namespace minnow::mnn {
namespace {

using schema::BinaryKind;
using schema::OpType;
using schema::UnaryKind;

constexpr int64_t kToTheEnd = 1 << 30;
constexpr int64_t kMostInlineElements = 1024;

UnaryKind kind_of(UnaryFn fn) {
  switch (fn) {
    case UnaryFn::kNeg: return UnaryKind::Neg;
    case UnaryFn::kSquare: return UnaryKind::Square;
    case UnaryFn::kSqrt: return UnaryKind::Sqrt;
    case UnaryFn::kRsqrt: return UnaryKind::Rsqrt;
    case UnaryFn::kExp: return UnaryKind::Exp;
    case UnaryFn::kLog: return UnaryKind::Log;
    case UnaryFn::kSin: return UnaryKind::Sin;
    case UnaryFn::kCos: return UnaryKind::Cos;
    case UnaryFn::kSigmoid: return UnaryKind::Sigmoid;
    case UnaryFn::kTanh: return UnaryKind::Tanh;
    case UnaryFn::kGeluTanh: return UnaryKind::GeluTanh;
    case UnaryFn::kGeluErf: return UnaryKind::GeluErf;
    case UnaryFn::kSilu: return UnaryKind::Silu;
    default: throw no_spelling(name_of(fn));
  }
}

BinaryKind kind_of(BinaryFn fn) {
  switch (fn) {
    case BinaryFn::kAdd: return BinaryKind::Add;
    case BinaryFn::kSub: return BinaryKind::Sub;
    case BinaryFn::kMul: return BinaryKind::Mul;
    case BinaryFn::kDiv: return BinaryKind::RealDiv;
    case BinaryFn::kMin: return BinaryKind::Min;
    case BinaryFn::kMax: return BinaryKind::Max;
    default: throw no_spelling(name_of(fn));
  }
}

schema::ReductionKind kind_of(ReduceFn fn) {
  switch (fn) {
    case ReduceFn::kSum: return schema::ReductionKind::Sum;
    case ReduceFn::kMean: return schema::ReductionKind::Mean;
    case ReduceFn::kMax: return schema::ReductionKind::Max;
    case ReduceFn::kMin: return schema::ReductionKind::Min;
    default: return schema::ReductionKind::Product;
  }
}

schema::DataType type_of(DType type) {
  return type == DType::kF32 ? schema::DataType::Float : schema::DataType::Int32;
}

}  // namespace

Error no_spelling(std::string_view what) {
  return {ErrorCode::kUnsupported, "{} cannot be written as MNN ops", what};
}

GraphWriter::GraphWriter(const Graph& graph, std::filesystem::path path,
                         const WriteOptions& options)
    : graph_(graph),
      options_(options),
      path_(std::move(path)),
      tensors_(graph.values.size(), kNoTensor) {
  if (!options.self_contained) weights_.emplace(path_.string() + ".weight");
}

std::map<std::string, StoredMatrix> GraphWriter::write() {
  for (const Port& input : graph_.inputs) declare(input);
  for (const Node& node : graph_.nodes) {
    if (node.as<op::Input>() != nullptr) continue;
    const TensorId result = std::visit([&](const auto& op) { return spell(op, node); }, *node.op);
    if (!node.outputs.empty()) tensors_[node.outputs[0]] = result;
  }
  // A reshape of its own gives each output a tensor that has no other name.
  for (const Port& output : graph_.outputs) {
    net_.mark_output(reshaped(output.value, shape(output.value)), output.name);
  }
  if (weights_) weights_->commit();
  net_.save(path_);
  return std::move(stored_);
}

void GraphWriter::declare(const Port& port) {
  schema::InputT input;
  input.dims = NetWriter::dims_of(shape(port.value));
  input.data_type = type_of(graph_.values[port.value].type);
  input.format = schema::Format::NCHW;
  tensors_[port.value] = net_.add(OpType::Input, {}, std::move(input));
  net_.rename(tensors_[port.value], port.name);
}

TensorId GraphWriter::measured(const Dim& extent) {
  for (ValueId value = static_cast<ValueId>(tensors_.size()) - 1; value >= 0; --value) {
    const auto found = std::ranges::find(shape(value), extent);
    if (tensors_[value] == kNoTensor || found == shape(value).end()) continue;
    const int64_t axis = found - shape(value).begin();
    return net_.slice(net_.shape(tensors_[value]), 0, net_.single(axis), net_.single(axis + 1));
  }
  throw no_spelling(fmt::format("the extent {}, which no earlier tensor has,", extent.to_string()));
}

TensorId GraphWriter::reshape(TensorId x, const Shape& to) {
  if (std::ranges::count(NetWriter::dims_of(to), -1) <= 1) return net_.reshape(x, to);
  std::vector<TensorId> extents;
  for (const Dim& extent : to) {
    extents.push_back(extent.is_constant() ? net_.single(extent.constant()) : measured(extent));
  }
  return net_.add(OpType::Reshape, {x, net_.concat(std::move(extents), 0)}, schema::ReshapeT{});
}

TensorId GraphWriter::spell(const op::Constant& constant, const Node& node) {
  const Shape& extents = shape(node.outputs[0]);
  const int64_t count = product(extents).constant();
  if (constant.storage == Storage::kI32) {
    std::vector<int32_t> elements(count);
    constant.bytes.read(0, std::as_writable_bytes(std::span(elements)));
    return net_.ints(elements, NetWriter::dims_of(extents));
  }
  if (weights_ && count > kMostInlineElements) {
    schema::BlobT blob;
    blob.dims = NetWriter::dims_of(extents);
    blob.external = weights_->add_widened(constant.storage, constant.bytes, count);
    return net_.add(OpType::Const, {}, std::move(blob));
  }
  std::vector<float> elements(count);
  read_floats(constant.storage, constant.bytes.data(), elements);
  return net_.floats(std::move(elements), NetWriter::dims_of(extents));
}

TensorId GraphWriter::spell(const op::Ints& ints, const Node& node) {
  std::vector<int32_t> elements;
  elements.reserve(ints.elements.size());
  for (const Dim& item : ints.elements) elements.push_back(NetWriter::narrow(item.constant()));
  return net_.ints(elements, NetWriter::dims_of(shape(node.outputs[0])));
}

TensorId GraphWriter::spell(const op::ReadSymbols& read, const Node& node) {
  if (shape(node.inputs[0]) != Shape{1}) throw no_spelling("a list of sizes read from data");
  symbols_[read.symbols[0]] = operand(node);
  return kNoTensor;
}

TensorId GraphWriter::spell(const op::Reshape& /*op*/, const Node& node) {
  return reshaped(node.inputs[0], shape(node.outputs[0]));
}

TensorId GraphWriter::spell(const op::Slice& slice, const Node& node) {
  const Dim& count = shape(node.outputs[0])[slice.axis];
  if (slice.step != 1) throw no_spelling("a slice with a step");
  const bool to_end = slice.start + count == shape(node.inputs[0])[slice.axis];
  const TensorId end = net_.single(to_end ? kToTheEnd : (slice.start + count).constant());
  const auto read = symbols_.find(slice.start.as_symbol().value_or(-1));
  const TensorId start =
      read != symbols_.end() ? read->second : net_.single(slice.start.constant());
  return net_.slice(operand(node), slice.axis, start, end);
}

TensorId GraphWriter::spell(const op::Transpose& transpose, const Node& node) {
  return net_.transpose(operand(node), transpose.order);
}

TensorId GraphWriter::spell(const op::Concat& concat, const Node& node) {
  std::vector<TensorId> parts;
  parts.reserve(node.inputs.size());
  for (const ValueId part : node.inputs) parts.push_back(tensors_[part]);
  return net_.concat(std::move(parts), concat.axis);
}

TensorId GraphWriter::spell(const op::Gather& gather, const Node& node) {
  return net_.add(OpType::GatherV2,
                  {operand(node), operand(node, 1), net_.ints({gather.axis}, {})});
}

TensorId GraphWriter::spell(const op::Unary& unary, const Node& node) {
  if (unary.fn != UnaryFn::kSoftplus) return net_.unary(kind_of(unary.fn), operand(node));
  const TensorId power = net_.unary(UnaryKind::Exp, operand(node));
  return net_.unary(UnaryKind::Log, net_.binary(BinaryKind::Add, power, net_.floats({1}, {})));
}

TensorId GraphWriter::spell(const op::Binary& binary, const Node& node) {
  return net_.binary(kind_of(binary.fn), operand(node), operand(node, 1));
}

TensorId GraphWriter::spell(const op::Cast& /*op*/, const Node& node) {
  return net_.add(OpType::Cast, {operand(node)},
                  schema::CastT{.to = type_of(graph_.values[node.outputs[0]].type)});
}

TensorId GraphWriter::spell(const op::Reduce& reduce, const Node& node) {
  return net_.add(
      OpType::Reduction, {operand(node)},
      schema::ReductionT{.kind = kind_of(reduce.fn), .axes = {reduce.axis}, .keep_dims = true});
}

std::map<std::string, StoredMatrix> write_graph(const Graph& graph,
                                                const std::filesystem::path& path,
                                                const WriteOptions& options) {
  return GraphWriter(graph, path, options).write();
}

}  // namespace minnow::mnn
