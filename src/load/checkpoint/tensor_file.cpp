#include "load/checkpoint/tensor_file.h"

#include <fmt/format.h>

#include <array>
#include <functional>
#include <numeric>
#include <span>

#include "base/checked.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/mapped_file.h"

namespace minnow::load {
namespace {

constexpr uint64_t kTensorFileVersion = 1;
constexpr int64_t kTensorAlignment = 64;

struct TensorFileFooter {
  uint64_t index_size = 0;
  uint64_t index_hash = 0;
  uint64_t version = 0;
};

Json read_tensor_index(const Bytes& file) {
  constexpr auto kFooterSize = static_cast<int64_t>(sizeof(TensorFileFooter));
  const int64_t end = file.size() - kFooterSize;
  TensorFileFooter footer;
  if (end >= 0) file.read(end, std::as_writable_bytes(std::span(&footer, 1)));
  if (footer.version == kTensorFileVersion && footer.index_size <= static_cast<uint64_t>(end)) {
    std::string text(footer.index_size, '\0');
    file.read(end - std::ssize(text), std::as_writable_bytes(std::span(text)));
    if (hash_text(text) == footer.index_hash) {
      return parse_json(text, "its index", ErrorCode::kBadModel);
    }
  }
  throw Error(ErrorCode::kBadModel, "it is damaged, or another version of Minnow wrote it");
}

Matrix indexed_matrix(const Json& entry, const Bytes& file) {
  constexpr size_t kPlainFields = 6;
  size_t next = 1;
  const auto number = [&] { return entry.at(next++).get<int64_t>(); };
  const auto range = [&] {
    const int64_t offset = number();
    return file.slice(offset, number());
  };
  Matrix matrix{.name = entry.at(0).get<std::string>(),
                .rows = number(),
                .columns = number(),
                .storage = static_cast<Storage>(number()),
                .data = range()};
  if (entry.size() > kPlainFields) {
    Quantisation& how = matrix.quantisation;
    how = {.bits = static_cast<int>(number()),
           .block = number(),
           .scales = range(),
           .has_offset = true};
    if (how.bits >= 1 && how.bits <= 8) how.zero = 1 << (how.bits - 1);
  }
  matrix.validate();
  return matrix;
}

}  // namespace

TensorFile::TensorFile(const std::filesystem::path& path) : path_(path) {
  const Bytes file(MappedFile::open(path));
  try {
    const Json index = read_tensor_index(file);
    for (const Json& entry : index.at("tensors")) {
      auto matrix = std::make_shared<const Matrix>(indexed_matrix(entry, file));
      tensors_.emplace(matrix->name, matrix);
    }
    index.at("embeddings").get_to(notes_.embeddings);
    index.at("head_tokens").get_to(notes_.head_tokens);
    index.at("tower_fault").get_to(notes_.tower_fault);
  } catch (const Error& error) {
    throw error.within(path.string());
  } catch (const Json::exception& error) {
    throw Error(ErrorCode::kBadModel, "{}: its index is damaged: {}", path.string(), error.what());
  }
}

const std::shared_ptr<const Matrix>& TensorFile::get(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    throw Error(ErrorCode::kBadModel, "{}: the tensor '{}' is missing", path_.string(), name);
  }
  return found->second;
}

const std::shared_ptr<const Matrix>& TensorFile::get(const std::string& name,
                                                     const std::vector<int64_t>& shape) const {
  const std::shared_ptr<const Matrix>& matrix = get(name);
  const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, checked_mul);
  if (matrix->rows * matrix->columns != count || (!shape.empty() && matrix->rows != shape[0])) {
    throw Error(ErrorCode::kBadModel, "{}: tensor '{}' is [{}, {}], but the model needs [{}]",
                path_.string(), name, matrix->rows, matrix->columns, fmt::join(shape, ", "));
  }
  return matrix;
}

Projection TensorFile::projection(const std::string& name,
                                  const std::vector<int64_t>& shape) const {
  Projection projection{get(name + ".weight", shape)};
  if (tensors_.contains(name + ".bias")) projection.bias = floats(name + ".bias", {shape[0]});
  return projection;
}

std::vector<float> TensorFile::floats(const std::string& name,
                                      const std::vector<int64_t>& shape) const {
  const Matrix& matrix = *get(name, shape);
  std::vector<float> values(matrix.rows * matrix.columns);
  if (matrix.is_quantised()) {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      matrix.fetch_row(row, std::span(values).subspan(row * matrix.columns, matrix.columns));
    }
  } else {
    // A copy, since touching the mapping would make the weights around it resident too.
    std::vector<std::byte> stored(matrix.data.size());
    matrix.data.read(0, stored);
    read_floats(matrix.storage, stored.data(), values);
  }
  return values;
}

std::shared_ptr<const Matrix> TensorFile::embeddings() const { return get(notes_.embeddings); }

Projection TensorFile::output_projection() const {
  Projection output{tensors_.contains("lm_head.weight") ? get("lm_head.weight") : embeddings()};
  if (tensors_.contains("lm_head.bias")) {
    output.bias = floats("lm_head.bias", {output.weight->rows});
  }
  return output;
}

TensorFileWriter::TensorFileWriter(const std::filesystem::path& path)
    : file_(path, FileAccess::kOwnerOnly), index_(std::make_unique<Json>(Json::array())) {}

TensorFileWriter::~TensorFileWriter() = default;

int64_t TensorFileWriter::align() {
  static constexpr std::array<std::byte, kTensorAlignment> kZeros{};
  file_.append(std::span(kZeros).first(round_up(file_.size(), kTensorAlignment) - file_.size()));
  return file_.size();
}

void TensorFileWriter::add(const std::string& name, int64_t rows, int64_t columns, Storage storage,
                           FunctionRef<void(AtomicFile&)> append_rows) {
  const int64_t offset = align();
  append_rows(file_);
  index_->push_back(
      Json::array({name, rows, columns, static_cast<int>(storage), offset, file_.size() - offset}));
  names_.insert(name);
}

void TensorFileWriter::add(const Matrix& matrix) {
  add(matrix.name, matrix.rows, matrix.columns, matrix.storage,
      [&](AtomicFile& file) { file.append(matrix.data.span()); });
  if (!matrix.is_quantised()) return;
  const Quantisation& how = matrix.quantisation;
  MINNOW_ASSERT(how.has_offset && how.scale_storage == Storage::kF32 && how.levels.empty() &&
                how.zero == 1 << (how.bits - 1));
  for (const int64_t field : {int64_t{how.bits}, how.block, align(), how.scales.size()}) {
    index_->back().push_back(field);
  }
  file_.append(how.scales.span());
}

void TensorFileWriter::commit(const TensorNotes& notes) {
  const std::string text = dump_json(Json{{"tensors", std::move(*index_)},
                                          {"embeddings", notes.embeddings},
                                          {"head_tokens", notes.head_tokens},
                                          {"tower_fault", notes.tower_fault}});
  const TensorFileFooter footer{text.size(), hash_text(text), kTensorFileVersion};
  file_.append(text);
  file_.append(std::as_bytes(std::span(&footer, 1)));
  file_.commit();
}

}  // namespace minnow::load
