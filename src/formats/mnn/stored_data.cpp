#include "formats/mnn/stored_data.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/checked.h"
#include "base/error.h"

namespace minnow::mnn {
namespace {

using schema::DataType;

// A copy that leaves the file's pages out of memory.
template <typename T>
std::vector<T> read_all(const Bytes& bytes) {
  if (bytes.size() % sizeof(T) != 0) {
    throw Error(ErrorCode::kBadModel, "{} bytes are not a whole number of {}-byte values",
                bytes.size(), sizeof(T));
  }
  std::vector<T> values(bytes.size() / sizeof(T));
  if (!values.empty()) bytes.read(0, std::as_writable_bytes(std::span(values)));
  return values;
}

template <typename T>
Bytes as_int32(const Bytes& bytes) {
  const std::vector<T> stored = read_all<T>(bytes);
  std::vector<int32_t> values(stored.size());
  std::ranges::transform(stored, values.begin(), [](T value) {
    return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
  });
  return Bytes(std::move(values));
}

std::pair<Storage, Bytes> blob_contents(const Container& file, const schema::Blob& blob) {
  const auto external = file.external_parts(blob.external(), 1);
  const auto data = [&](const auto* field) { return external ? (*external)[0] : file.view(field); };
  switch (blob.data_type()) {
    case DataType::Float:
    case DataType::Double: return {Storage::kF32, data(blob.float32s())};
    case DataType::Half: return {Storage::kF16, data(blob.uint8s())};
    case DataType::Bfloat16: return {Storage::kBf16, data(blob.uint8s())};
    case DataType::Uint8: return {Storage::kI32, as_int32<uint8_t>(data(blob.uint8s()))};
    case DataType::Int8: return {Storage::kI32, as_int32<int8_t>(data(blob.int8s()))};
    case DataType::Int64:
      if (size_of(blob.int64s()) > 0) {
        return {Storage::kI32, as_int32<int64_t>(file.view(blob.int64s()))};
      }
      [[fallthrough]];
    case DataType::Int32:
    case DataType::Bool: return {Storage::kI32, data(blob.int32s())};
    default:
      throw Error(ErrorCode::kUnsupported, "constants of data type {} are not supported",
                  static_cast<int>(blob.data_type()));
  }
}

// What precedes the packed indexes of quantised weights.
struct IndexHeader {
  int64_t bytes = 0;
  int64_t weights = 1;
  std::vector<int8_t> table;  // The value of each index.
};

IndexHeader read_index_header(const Bytes& buffer, bool wide_dims) {
  constexpr int64_t kMaxDims = 4;
  constexpr int64_t kLongest = 1 + 4 * kMaxDims + 1 + 256;
  const auto start = read_all<uint8_t>(buffer.slice(0, std::min(buffer.size(), kLongest)));
  IndexHeader header;
  const auto next = [&](int size) {
    if (header.bytes + size > std::ssize(start)) {
      throw Error(ErrorCode::kBadModel, "the header of its quantised weights is cut short");
    }
    int64_t value = 0;
    for (int i = 0; i < size; ++i) value |= int64_t{start[header.bytes++]} << (8 * i);
    return value;
  };
  const int64_t dims = next(1);
  if (dims < 1 || dims > kMaxDims) {
    throw Error(ErrorCode::kBadModel,
                "its quantised weights claim {} dimensions; they are damaged, or the weight file "
                "belongs to another graph",
                dims);
  }
  for (int i = 0; i < dims; ++i) {
    header.weights = checked_mul(header.weights, next(wide_dims ? 4 : 2));
  }
  const int64_t length = next(1);
  header.table.resize(length == 0 ? 256 : length);
  for (int8_t& value : header.table) value = static_cast<int8_t>(next(1));
  return header;
}

// The table value that a block's stored offset belongs to.
int offset_origin(const schema::EncodedWeights& encoded) {
  if (encoded.min_level() < -128) {
    throw Error(ErrorCode::kBadModel, "its lowest weight level is {}", encoded.min_level());
  }
  return encoded.min_level() == 0 ? -128 : std::min(encoded.min_level(), 0);
}

// Sets the width and the levels so that level - zero is the table's value less `origin`.
void set_levels(Quantisation& how, std::span<const int8_t> table, int origin) {
  how.bits = std::max(1, static_cast<int>(std::bit_width(table.size() - 1)));
  const auto has_gap = [](int8_t value, int8_t next) { return next != value + 1; };
  if (std::ranges::adjacent_find(table, has_gap) == table.end()) {
    how.zero = origin - table[0];
    return;
  }
  how.zero = origin + 128;
  how.levels.resize(size_t{1} << how.bits);
  std::ranges::transform(table, how.levels.begin(), [](int8_t value) { return value + 128; });
}

void read_indexed(Matrix& matrix, const schema::EncodedWeights& encoded, const Bytes& buffer,
                  const Bytes& scales) {
  if (encoded.quant_scale() != 1 || encoded.has_scale_int()) {
    throw Error(ErrorCode::kUnsupported, "weights with an extra scale of {} are not supported",
                encoded.quant_scale());
  }
  const IndexHeader header = read_index_header(buffer, encoded.shape_int32());
  matrix.storage = Storage::kQuantised;
  matrix.columns = header.weights;
  matrix.data = buffer.slice(header.bytes, buffer.size() - header.bytes);
  Quantisation& how = matrix.quantisation;
  // The LLM exporter can leave `read_type` at 0 for a layer narrower than the requested block.
  how.has_offset = encoded.read_type() != 0 || encoded.min_level() > 0;
  set_levels(how, header.table, how.has_offset ? offset_origin(encoded) : 0);
  how.scales = scales;
  const int64_t blocks = scales.size() / storage_size(how.scale_storage) / (how.has_offset ? 2 : 1);
  if (blocks == 0 || header.weights % blocks != 0) {
    throw Error(ErrorCode::kBadModel, "its {} weights cannot be shared among {} blocks",
                header.weights, blocks);
  }
  how.block = header.weights / blocks;
}

Storage scale_storage(const schema::EncodedWeights& encoded) {
  switch (encoded.scale_storage()) {
    case schema::ScaleStorage::Fp32: return Storage::kF32;
    case schema::ScaleStorage::Fp16: return Storage::kF16;
  }
  throw Error(ErrorCode::kUnsupported, "scale storage {} is not supported",
              static_cast<int>(encoded.scale_storage()));
}

void read_plain(Matrix& matrix, Storage storage, const Bytes& data) {
  matrix.storage = storage;
  matrix.data = data;
  matrix.columns = data.size() / storage_size(storage);
}

// The weights, their scales and the bias.
std::array<Bytes, 3> filter_parts(const Container& file, const schema::Convolution& convolution) {
  const schema::EncodedWeights* encoded = convolution.encoded();
  const Bytes inline_bias = file.view(convolution.bias());
  if (const auto parts = file.external_parts(convolution.external(), 3)) {
    const Bytes& bias = (*parts)[encoded != nullptr ? 2 : 1];
    return {(*parts)[0], (*parts)[1], bias.empty() ? inline_bias : bias};
  }
  if (encoded == nullptr) return {file.view(convolution.weight()), {}, inline_bias};
  const bool half_scales = scale_storage(*encoded) == Storage::kF16;
  return {file.view(encoded->buffer()),
          half_scales ? file.view(encoded->alpha_fp16()) : file.view(encoded->alpha()),
          inline_bias};
}

}  // namespace

DType runtime_type(DataType type) {
  const bool is_float = type == DataType::Float || type == DataType::Double ||
                        type == DataType::Half || type == DataType::Bfloat16;
  return is_float ? DType::kF32 : DType::kI32;
}

ValueId read_constant(const Container& file, const schema::Blob& blob, GraphBuilder& builder) {
  const std::vector<int> dims = copy_of(blob.dims());
  const Shape shape(dims.begin(), dims.end());
  int64_t count = 1;
  for (const int extent : dims) count = checked_mul(count, std::max(extent, 0));
  constexpr int kPack = 4;
  const bool is_packed =
      blob.format() == schema::Format::NC4HW4 && dims.size() > 1 && count != dims[1];
  if (is_packed && (dims[0] != 1 || dims[1] % kPack != 0 || count == 0)) {
    throw Error(ErrorCode::kUnsupported, "a packed constant of shape {} is not supported",
                to_string(shape));
  }
  auto [storage, bytes] = blob_contents(file, blob);
  const int64_t needed = checked_mul(count, storage_size(storage));
  // The converter writes no value for an ONNX ConstantOfShape that has the default one, zero.
  if (count == 1 && bytes.empty()) bytes = Bytes(std::vector<std::byte>(needed));
  if (bytes.size() != needed) {
    throw Error(ErrorCode::kBadModel, "a constant of shape {} needs {} bytes but has {}",
                to_string(shape), needed, bytes.size());
  }
  const ValueId stored = builder.constant(storage, shape, std::move(bytes));
  if (!is_packed) return stored;
  // It lies as [channels / 4, pixels, 4].
  const ValueId packs = builder.reshape(stored, {dims[1] / kPack, -1, kPack});
  return builder.reshape(builder.transpose(packs, {0, 2, 1}), shape);
}

GainAndBias read_gain_and_bias(const Container& file, const flatbuffers::Vector<float>* gain,
                               const flatbuffers::Vector<float>* bias,
                               const flatbuffers::Vector<int64_t>* external) {
  const auto parts = file.external_parts(external, 2);
  if (!parts) return {copy_of(gain), copy_of(bias)};
  return {read_all<float>((*parts)[0]), read_all<float>((*parts)[1])};
}

StoredFilter::StoredFilter(const Container& file, const schema::Convolution& convolution,
                           std::string name)
    : weights_{.name = std::move(name), .rows = 1} {
  const auto [data, scales, bias] = filter_parts(file, convolution);
  const schema::EncodedWeights* encoded = convolution.encoded();
  if (encoded == nullptr) {
    read_plain(weights_, Storage::kF32, data);
  } else if (encoded->encoding() == schema::WeightEncoding::Half) {
    read_plain(weights_, Storage::kF16, data);
  } else if (encoded->encoding() == schema::WeightEncoding::Indexed &&
             size_of(encoded->index()) == 0) {
    weights_.quantisation.scale_storage = scale_storage(*encoded);
    read_indexed(weights_, *encoded, data, scales);
  } else {
    throw Error(ErrorCode::kUnsupported,
                "sparse and raw int8 weights (encoding {}) are not supported",
                static_cast<int>(encoded->encoding()));
  }
  weights_.validate();
  const int64_t outputs = convolution.common()->output_count();
  if (!bias.empty() && bias.size() != outputs * int64_t{sizeof(float)}) {
    throw Error(ErrorCode::kBadModel, "it has {} outputs but {} bytes of biases", outputs,
                bias.size());
  }
  bias_ = read_all<float>(bias);
  if (std::ranges::all_of(bias_, [](float value) { return value == 0; })) bias_.clear();
}

Projection StoredFilter::with_rows(int64_t rows) const {
  if (rows < 1 || size() % rows != 0) {
    throw Error(ErrorCode::kBadModel, "its {} weights do not make {} rows", size(), rows);
  }
  Matrix matrix = weights_;
  // A Matrix keeps each block within a row. The blocks of a deconvolution need not be, so it is
  // widened; anything too large to be one is damaged, and fails validation.
  constexpr int64_t kMostWidened = 1 << 26;
  if (matrix.is_quantised() && size() / rows % matrix.quantisation.block != 0 &&
      size() <= kMostWidened) {
    std::vector<float> values(size());
    matrix.fetch_row(0, values);
    matrix = Matrix::from_floats(matrix.name, 1, size(), std::move(values));
  }
  matrix.rows = rows;
  matrix.columns = size() / rows;
  return {std::make_shared<const Matrix>(std::move(matrix)), bias_};
}

}  // namespace minnow::mnn
