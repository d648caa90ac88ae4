#include "formats/mnn/write_graph.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "base/error.h"
#include "base/files.h"
#include "formats/mnn/write_net.h"
#include "formats/mnn/write_weights.h"

namespace minnow::mnn {
namespace {

using schema::BinaryKind;
using schema::Format;
using schema::OpType;
using schema::UnaryKind;

constexpr int64_t kToTheEnd = 1 << 30;
constexpr TensorId kNoTensor = -1;

Error no_spelling(std::string_view what) {
  return {ErrorCode::kUnsupported, "{} cannot be written as MNN ops", what};
}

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

std::unique_ptr<schema::EncodedWeightsT> describe_encoding(const Matrix& matrix, bool wide_dims) {
  auto encoded = std::make_unique<schema::EncodedWeightsT>();
  encoded->quant_scale = 1;
  if (!matrix.is_quantised()) {
    encoded->encoding = schema::WeightEncoding::Half;
    return encoded;
  }
  const Quantisation& how = matrix.quantisation;
  encoded->encoding = schema::WeightEncoding::Indexed;
  encoded->max_or_bits = how.bits;
  encoded->shape_int32 = wide_dims;
  if (how.scale_storage == Storage::kF16) encoded->scale_storage = schema::ScaleStorage::Fp16;
  if (how.has_offset) {
    encoded->min_level = 1;  // Any positive number: the offset is the weight of level zero.
    encoded->read_type = NetWriter::narrow(matrix.rows * matrix.blocks_per_row());
  }
  return encoded;
}

// Spells each node as MNN's own exporter would, so that MNN's back ends meet nothing new. Each
// spell() returns the tensor of the node's one output.
class GraphWriter {
 public:
  GraphWriter(const Graph& graph, const std::filesystem::path& path, const WriteOptions& options)
      : graph_(graph),
        options_(options),
        path_(path),
        weights_(path.string() + ".weight"),
        tensors_(graph.values.size(), kNoTensor) {}

  std::map<std::string, StoredMatrix> write() {
    for (const Port& input : graph_.inputs) declare(input);
    for (const Node& node : graph_.nodes) {
      if (node.as<op::Input>() == nullptr) write(node);
    }
    // A reshape of its own gives each output a tensor that has no other name.
    for (const Port& output : graph_.outputs) {
      net_.mark_output(reshaped(output.value, shape(output.value)), output.name);
    }
    weights_.commit();
    write_file(path_, net_.finish());
    return std::move(stored_);
  }

 private:
  [[nodiscard]] const Shape& shape(ValueId value) const { return graph_.values[value].shape; }
  [[nodiscard]] TensorId operand(const Node& node, int index = 0) const {
    return tensors_[node.inputs[index]];
  }
  TensorId reshaped(ValueId value, const Shape& to) { return net_.reshape(tensors_[value], to); }
  // With an axis of 1 in front, as MNN's transformer ops take their operands.
  TensorId batched(ValueId value) {
    Shape extents = shape(value);
    extents.insert(extents.begin(), 1);
    return reshaped(value, extents);
  }

  void declare(const Port& port) {
    schema::InputT input;
    input.dims = NetWriter::dims_of(shape(port.value));
    input.data_type = type_of(graph_.values[port.value].type);
    input.format = Format::NCHW;
    tensors_[port.value] = net_.add(OpType::Input, {}, std::move(input));
    net_.rename(tensors_[port.value], port.name);
  }

  void write(const Node& node) {
    const TensorId result = std::visit([&](const auto& op) { return spell(op, node); }, *node.op);
    if (!node.outputs.empty()) tensors_[node.outputs[0]] = result;
  }

  template <typename Other>
  TensorId spell(const Other& /*op*/, const Node& /*node*/) {
    throw no_spelling(Other::kName);
  }

  TensorId spell(const op::Constant& constant, const Node& node) {
    const Shape& extents = shape(node.outputs[0]);
    const int64_t count = product(extents).constant();
    if (constant.storage == Storage::kI32) {
      std::vector<int32_t> elements(count);
      constant.bytes.read(0, std::as_writable_bytes(std::span(elements)));
      return net_.ints(elements, NetWriter::dims_of(extents));
    }
    std::vector<float> elements(count);
    read_floats(constant.storage, constant.bytes.data(), elements);
    return net_.floats(std::move(elements), NetWriter::dims_of(extents));
  }

  TensorId spell(const op::Ints& ints, const Node& node) {
    std::vector<int32_t> elements;
    elements.reserve(ints.elements.size());
    for (const Dim& item : ints.elements) elements.push_back(NetWriter::narrow(item.constant()));
    return net_.ints(elements, NetWriter::dims_of(shape(node.outputs[0])));
  }

  TensorId spell(const op::ReadSymbols& read, const Node& node) {
    if (shape(node.inputs[0]) != Shape{1}) throw no_spelling("a list of sizes read from data");
    symbols_[read.symbols[0]] = operand(node);
    return kNoTensor;
  }

  TensorId spell(const op::Reshape& /*op*/, const Node& node) {
    return reshaped(node.inputs[0], shape(node.outputs[0]));
  }

  TensorId spell(const op::Slice& slice, const Node& node) {
    const Dim& count = shape(node.outputs[0])[slice.axis];
    if (slice.step != 1) throw no_spelling("a slice with a step");
    const bool to_end = slice.start + count == shape(node.inputs[0])[slice.axis];
    const TensorId end = net_.single(to_end ? kToTheEnd : (slice.start + count).constant());
    const auto read = symbols_.find(slice.start.as_symbol().value_or(-1));
    const TensorId start =
        read != symbols_.end() ? read->second : net_.single(slice.start.constant());
    return net_.slice(operand(node), slice.axis, start, end);
  }

  TensorId spell(const op::Transpose& transpose, const Node& node) {
    return net_.transpose(operand(node), transpose.order);
  }

  TensorId spell(const op::Concat& concat, const Node& node) {
    std::vector<TensorId> parts;
    parts.reserve(node.inputs.size());
    for (const ValueId part : node.inputs) parts.push_back(tensors_[part]);
    return net_.concat(std::move(parts), concat.axis);
  }

  TensorId spell(const op::Gather& gather, const Node& node) {
    return net_.add(OpType::GatherV2,
                    {operand(node), operand(node, 1), net_.ints({gather.axis}, {})});
  }

  TensorId spell(const op::Unary& unary, const Node& node) {
    if (unary.fn != UnaryFn::kSoftplus) return net_.unary(kind_of(unary.fn), operand(node));
    const TensorId power = net_.unary(UnaryKind::Exp, operand(node));
    return net_.unary(UnaryKind::Log, net_.binary(BinaryKind::Add, power, net_.floats({1}, {})));
  }

  TensorId spell(const op::Binary& binary, const Node& node) {
    return net_.binary(kind_of(binary.fn), operand(node), operand(node, 1));
  }

  TensorId spell(const op::Cast& /*op*/, const Node& node) {
    return net_.add(OpType::Cast, {operand(node)},
                    schema::CastT{.to = type_of(graph_.values[node.outputs[0]].type)});
  }

  TensorId spell(const op::Reduce& reduce, const Node& node) {
    return net_.add(
        OpType::Reduction, {operand(node)},
        schema::ReductionT{.kind = kind_of(reduce.fn), .axes = {reduce.axis}, .keep_dims = true});
  }

  TensorId spell(const op::Norm& norm, const Node& node) {
    schema::LayerNormT layer{.axis = {-1}, .epsilon = norm.epsilon, .rms = norm.rms};
    if (!norm.gain.empty() || !norm.bias.empty()) {
      const auto width = static_cast<size_t>(shape(node.inputs[0]).back().constant());
      layer.external =
          weights_.add_floats({norm.gain.empty() ? std::vector(width, 1.0F) : norm.gain,
                               norm.bias.empty() ? std::vector(width, 0.0F) : norm.bias});
    }
    return net_.add(OpType::LayerNorm, {operand(node)}, std::move(layer));
  }

  TensorId spell(const op::Linear& linear, const Node& node) {
    if (linear.parts.size() != 1 || node.inputs.size() != 1) throw no_spelling("a fused Linear");
    const Projection& part = linear.parts[0];
    const auto [packed, is_new] = packed_.try_emplace(node.inputs[0]);
    if (is_new) {
      const Dim rows = floor_div(product(shape(node.inputs[0])), part.weight->columns);
      packed->second = net_.convert(reshaped(node.inputs[0], {rows, part.weight->columns, 1, 1}),
                                    Format::NCHW, Format::NC4HW4);
    }
    const Matrix stored = options_.encode ? options_.encode(node, *part.weight) : *part.weight;
    const TensorId result =
        net_.add(OpType::Convolution, {packed->second}, store_convolution(stored, part.bias));
    net_.rename(result, stored.name);
    part.weight->release();
    return net_.reshape(net_.convert(result, Format::NC4HW4, Format::NCHW), shape(node.outputs[0]));
  }

  schema::ConvolutionT store_convolution(const Matrix& matrix, std::vector<float> bias) {
    const bool encoded = matrix.is_quantised() || options_.half_weights;
    if (!encoded) bias.resize(matrix.rows);  // MNN reads a bias after float weights in any case.
    WeightWriter::Record record = weights_.add_matrix(matrix, bias, options_.half_weights);
    stored_[matrix.name] = record.place;
    schema::ConvolutionT convolution;
    convolution.common = std::make_unique<schema::ConvCommonT>();
    convolution.common->output_count = NetWriter::narrow(matrix.rows);
    convolution.common->input_count = NetWriter::narrow(matrix.columns);
    if (encoded) convolution.encoded = describe_encoding(matrix, record.wide_dims);
    convolution.external = std::move(record.external);
    return convolution;
  }

  TensorId spell(const op::Rope& rope, const Node& node) {
    if (rope.interleaved) throw no_spelling("an interleaved Rope");
    const Shape& extents = shape(node.inputs[0]);
    const int64_t size = extents[2].constant();
    const int64_t rotated = shape(node.inputs[1])[1].constant();
    const auto channels = [&](TensorId x, int64_t start, int64_t end) {
      return net_.slice(x, 3, net_.single(start), net_.single(end));
    };
    const auto scaled = [&](TensorId x, ValueId table) {
      const auto [spread, is_new] = spread_.try_emplace(table);
      if (is_new) spread->second = reshaped(table, {1, extents[0], 1, rotated});
      return net_.binary(BinaryKind::Mul, x, spread->second);
    };
    const TensorId whole = batched(node.inputs[0]);
    const TensorId x = rotated < size ? channels(whole, 0, rotated) : whole;
    const TensorId direct = scaled(x, node.inputs[1]);
    const TensorId partner =
        net_.concat({net_.unary(UnaryKind::Neg, channels(x, rotated / 2, rotated)),
                     channels(x, 0, rotated / 2)},
                    3);
    TensorId result = net_.binary(BinaryKind::Add, direct, scaled(partner, node.inputs[2]));
    if (rotated < size) result = net_.concat({result, channels(whole, rotated, size)}, 3);
    return net_.reshape(result, extents);
  }

  TensorId spell(const op::Attention& attention, const Node& node) {
    const int mask = graph_.find_input(options_.attention_mask);
    const auto size = static_cast<float>(shape(node.inputs[0])[2].constant());
    const bool usual_scale = std::abs(attention.scale * attention.scale * size - 1) < 1e-5F;
    if (mask < 0 || node.inputs.size() != 3 || !usual_scale || !attention.appends ||
        !attention.sinks.empty()) {
      throw no_spelling("this form of Attention");
    }
    schema::AttentionT parameters;
    parameters.kv_cache = attention.cache >= 0;
    const TensorId result = net_.add(OpType::Attention,
                                     {batched(node.inputs[0]), batched(node.inputs[1]),
                                      batched(node.inputs[2]), tensors_[graph_.inputs[mask].value]},
                                     std::move(parameters));
    return net_.reshape(result, shape(node.outputs[0]));
  }

  TensorId spell(const op::LinearAttention& delta, const Node& node) {
    const int32_t taps = NetWriter::narrow(delta.taps);
    const int32_t channels = NetWriter::narrow(std::ssize(delta.filter) / taps);
    const TensorId result =
        net_.add(OpType::LinearAttention,
                 {net_.transpose(batched(node.inputs[0]), {0, 2, 1}), batched(node.inputs[1]),
                  batched(node.inputs[2]), net_.floats(delta.filter, {channels, 1, taps})},
                 schema::LinearAttentionT{.kind = "gated_delta_rule",
                                          .key_heads = NetWriter::narrow(delta.key_heads),
                                          .value_heads = NetWriter::narrow(delta.value_heads),
                                          .key_size = NetWriter::narrow(delta.key_size),
                                          .value_size = NetWriter::narrow(delta.value_size),
                                          .normalise = delta.normalise});
    return net_.reshape(result, shape(node.outputs[0]));
  }

  const Graph& graph_;
  const WriteOptions& options_;
  std::filesystem::path path_;
  NetWriter net_;
  WeightWriter weights_;
  std::vector<TensorId> tensors_;         // By ValueId.
  std::map<SymbolId, TensorId> symbols_;  // Those read from data.
  std::map<ValueId, TensorId> packed_;    // Inputs of Linear ops, as convolutions take them.
  std::map<ValueId, TensorId> spread_;    // Cosines and sines, shaped to broadcast over heads.
  std::map<std::string, StoredMatrix> stored_;
};

}  // namespace

std::map<std::string, StoredMatrix> write_graph(const Graph& graph,
                                                const std::filesystem::path& path,
                                                const WriteOptions& options) {
  return GraphWriter(graph, path, options).write();
}

}  // namespace minnow::mnn
