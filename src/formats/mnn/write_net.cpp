#include "formats/mnn/write_net.h"

#include "base/error.h"
#include "base/files.h"
#include "formats/mnn/fields.h"

namespace minnow::mnn {

using schema::OpType;

namespace {

constexpr int64_t kRoomForOps = 16 << 20;

flatbuffers::Offset<schema::Op> pack_convolution(flatbuffers::FlatBufferBuilder& builder,
                                                 const schema::OpT& op, const Matrix& matrix) {
  const schema::ConvolutionT& settings = *op.parameters.AsConvolution();
  float* elements = nullptr;
  const auto weights = builder.CreateUninitializedVector(matrix.rows * matrix.columns, &elements);
  for (int64_t row = 0; row < matrix.rows; ++row) {
    matrix.read_row(row, {elements + row * matrix.columns, static_cast<size_t>(matrix.columns)});
  }
  matrix.release();
  const auto bias = builder.CreateVector(settings.bias);
  const auto common = schema::ConvCommon::Pack(builder, settings.common.get());
  const auto table = schema::CreateConvolution(builder, common, weights, bias);
  return schema::CreateOpDirect(builder, &op.inputs, schema::Parameters::Convolution, table.Union(),
                                op.name.c_str(), &op.outputs, op.type);
}

}  // namespace

void NetWriter::rename(TensorId tensor, const std::string& name) {
  net_.tensor_names[tensor] = name;
  net_.ops[tensor]->name = name;
}

void NetWriter::mark_output(TensorId tensor, const std::string& name) {
  rename(tensor, name);
  net_.output_names.push_back(name);
}

TensorId NetWriter::add(OpType type, std::vector<TensorId> inputs) {
  const auto output = static_cast<TensorId>(net_.ops.size());
  auto op = std::make_unique<schema::OpT>();
  op->type = type;
  op->name = std::to_string(output);
  op->inputs = std::move(inputs);
  op->outputs = {output};
  net_.tensor_names.push_back(op->name);
  net_.ops.push_back(std::move(op));
  return output;
}

TensorId NetWriter::ints(const std::vector<int32_t>& elements, const std::vector<int32_t>& dims) {
  const auto [place, is_new] = int_constants_.try_emplace({elements, dims});
  if (is_new) {
    schema::BlobT blob;
    blob.dims = dims;
    blob.data_type = schema::DataType::Int32;
    blob.int32s = elements;
    place->second = add(OpType::Const, {}, std::move(blob));
  }
  return place->second;
}

TensorId NetWriter::floats(std::vector<float> elements, std::vector<int32_t> dims) {
  schema::BlobT blob;
  blob.dims = std::move(dims);
  blob.float32s = std::move(elements);
  return add(OpType::Const, {}, std::move(blob));
}

TensorId NetWriter::shape(TensorId x) {
  const TensorId extents = add(OpType::Shape, {x});
  net_.ops.back()->default_format = schema::Format::NCHW;  // It becomes the result's tag.
  return extents;
}

TensorId NetWriter::reshape(TensorId x, const Shape& to) {
  return add(OpType::Reshape, {x}, schema::ReshapeT{.dims = dims_of(to)});
}

TensorId NetWriter::transpose(TensorId x, std::vector<int> order) {
  schema::PermuteT permute;
  permute.order = std::move(order);
  return add(OpType::Permute, {x}, std::move(permute));
}

TensorId NetWriter::slice(TensorId x, int axis, TensorId start, TensorId end, int64_t step) {
  schema::StridedSliceT form;
  form.from_type = 1;
  return add(OpType::StridedSlice, {x, start, end, single(axis), single(step)}, form);
}

TensorId NetWriter::concat(std::vector<TensorId> parts, int axis) {
  return add(OpType::Concat, std::move(parts), schema::AxisT{.axis = axis});
}

TensorId NetWriter::unary(schema::UnaryKind kind, TensorId x) {
  schema::UnaryT unary;
  unary.kind = kind;
  unary.unused_type = schema::DataType::Float;
  return add(OpType::UnaryOp, {x}, std::move(unary));
}

TensorId NetWriter::binary(schema::BinaryKind kind, TensorId a, TensorId b) {
  return add(OpType::BinaryOp, {a, b}, schema::BinaryT{.kind = kind});
}

TensorId NetWriter::convert(TensorId x, schema::Format from, schema::Format to) {
  return add(OpType::ConvertTensor, {x}, schema::ConvertT{.unused_from = from, .to = to});
}

void NetWriter::embed_weights(TensorId convolution, Matrix weights) {
  embedded_.emplace(convolution, std::move(weights));
}

void NetWriter::save(const std::filesystem::path& path) const {
  // Room for it all from the start, since growing would hold two copies of the weights.
  int64_t room = kRoomForOps;
  for (const auto& [op, matrix] : embedded_) room += matrix.rows * matrix.columns * 4;
  if (room > INT32_MAX) {
    throw Error(ErrorCode::kUnsupported, "{}: {} bytes of weights are too many for one graph file",
                path.filename().string(), room - kRoomForOps);
  }
  flatbuffers::FlatBufferBuilder builder(room);
  std::vector<flatbuffers::Offset<schema::Op>> ops;
  for (const auto& op : net_.ops) {
    const auto weights = embedded_.find(op->outputs[0]);
    ops.push_back(weights == embedded_.end() ? schema::Op::Pack(builder, op.get())
                                             : pack_convolution(builder, *op, weights->second));
  }
  const auto op_list = builder.CreateVector(ops);
  const auto outputs = builder.CreateVectorOfStrings(net_.output_names);
  const auto tensors = builder.CreateVectorOfStrings(net_.tensor_names);
  const auto writer = builder.CreateString(kMinnowsCode);
  // The oldest release that has every op written here.
  const auto version = schema::CreateExtraInfoDirect(builder, nullptr, nullptr, "3.4.1");
  schema::NetBuilder net(builder);
  net.add_biz_code(writer);
  net.add_extra_info(version);
  net.add_ops(op_list);
  net.add_output_names(outputs);
  net.add_source(schema::Source::Onnx);
  net.add_tensor_names(tensors);
  builder.Finish(net.Finish());
  write_file(path, {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()});
}

int32_t NetWriter::narrow(int64_t number) {
  if (!std::in_range<int32_t>(number)) {
    throw Error(ErrorCode::kUnsupported, "the number {} does not fit in 32 bits", number);
  }
  return static_cast<int32_t>(number);
}

std::vector<int32_t> NetWriter::dims_of(const Shape& shape) {
  std::vector<int32_t> dims;
  for (const Dim& extent : shape) {
    dims.push_back(extent.is_constant() ? narrow(extent.constant()) : -1);
  }
  return dims;
}

}  // namespace minnow::mnn
