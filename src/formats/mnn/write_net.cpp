#include "formats/mnn/write_net.h"

#include <algorithm>

#include "base/error.h"

namespace minnow::mnn {

using schema::OpType;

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

TensorId NetWriter::reshape(TensorId x, const Shape& shape) {
  schema::ReshapeT reshape;
  reshape.dims = dims_of(shape);
  if (std::ranges::count(reshape.dims, -1) > 1) {
    throw Error(ErrorCode::kUnsupported, "the shape {} varies along more than one axis",
                to_string(shape));
  }
  return add(OpType::Reshape, {x}, std::move(reshape));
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

std::string NetWriter::finish() {
  net_.biz_code = "minnow";
  net_.source = schema::Source::Onnx;
  net_.extra_info = std::make_unique<schema::ExtraInfoT>();
  net_.extra_info->version = "3.4.1";  // The oldest release that has every op written here.
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Net::Pack(builder, &net_));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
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
