#include "formats/gguf/file.h"

#include <algorithm>
#include <array>
#include <bit>
#include <system_error>
#include <utility>

#include "base/checked.h"
#include "base/gguf_names.h"
#include "base/json_value.h"
#include "base/lfs_pointer.h"
#include "base/mapped_file.h"
#include "base/utf8.h"
#include "formats/gguf/tensor_types.h"

namespace minnow::gguf {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "GGUF";
constexpr int64_t kMostHeaderBytes = 256 << 20;
constexpr uint64_t kMostTensors = 1 << 16;
constexpr uint32_t kMostAxes = 4;
constexpr size_t kLongestName = 200;

int64_t whole_setting(const Metadata& metadata, const char* section, const char* key,
                      int64_t fallback) {
  const Json* value = find_member(member_or_null(*metadata.settings(), section), key);
  if (value == nullptr) return fallback;
  if (const auto number = value_as<int32_t>(*value)) return *number;
  throw Error(ErrorCode::kBadModel, "'{}.{}' must be a whole number", section, key);
}

void read_version(Cursor& cursor) {
  if (std::memcmp(cursor.take(kMagic.size()), kMagic.data(), kMagic.size()) != 0) {
    throw Error(ErrorCode::kBadModel, "it does not start as a GGUF file does; download it again");
  }
  const auto version = cursor.number<uint32_t>();
  if (version != 0 && (version & 0xFFFF) == 0) {
    throw Error(ErrorCode::kUnsupported, "it is big-endian; use a little-endian file");
  }
  if (version != 2 && version != 3) {
    throw Error(ErrorCode::kUnsupported, "it has version {} of GGUF; Minnow reads 2 and 3",
                version);
  }
}

Error tensor_fault(const Tensor& tensor, std::string_view complaint) {
  return {ErrorCode::kBadModel, "the tensor '{}' {}", tensor.name, complaint};
}

// All but its data.
Tensor read_description(Cursor& cursor) {
  Tensor tensor{.name = repair_utf8(cursor.text().substr(0, kLongestName))};
  const auto axes = cursor.number<uint32_t>();
  if (axes > kMostAxes) throw tensor_fault(tensor, fmt::format("has {} axes", axes));
  int64_t weights = 1;
  for (uint32_t axis = 0; axis < axes; ++axis) {
    const auto extent = cursor.number<int64_t>();
    if (extent < 1 || __builtin_mul_overflow(weights, extent, &weights)) {
      throw tensor_fault(tensor, fmt::format("has an axis of {}", extent));
    }
    tensor.shape.insert(tensor.shape.begin(), extent);
  }
  if (axes == 0) tensor.shape = {1};
  tensor.type = cursor.number<uint32_t>();
  return tensor;
}

}  // namespace

int64_t Tensor::rows() const {
  int64_t count = 1;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) count *= shape[axis];
  return count;
}

bool has_magic(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  try {
    const auto file = MappedFile::open(path);
    std::array<char, kMagic.size()> start{};
    if (file->size() < std::ssize(start)) return false;
    file->read(0, std::as_writable_bytes(std::span(start)));
    return std::ranges::equal(start, kMagic);
  } catch (const Error&) {
    return false;
  }
}

fs::path first_part(const fs::path& path) {
  const auto name = SplitName::of(path.filename().string());
  return name ? fs::path(path).replace_filename(name->path_of(1)) : path;
}

File::File(const fs::path& path) : path_(first_part(path)) {
  metadata_ = read_part(path_);
  read_other_parts();
}

Metadata File::read_part(const fs::path& path) {
  std::error_code ignored;
  if (SplitName::of(path.filename().string()) && !fs::exists(path, ignored)) {
    throw Error(ErrorCode::kNotFound,
                "{}: the file is missing; a split model needs all its files in one folder",
                path.string());
  }
  refuse_lfs_pointer(path);
  const Bytes file(MappedFile::open(path));
  try {
    Cursor cursor(file.span().first(std::min(file.size(), kMostHeaderBytes)));
    read_version(cursor);
    const auto tensors = cursor.number<uint64_t>();
    const auto keys = cursor.number<uint64_t>();
    Metadata metadata(file, cursor, keys);
    read_tensors(file, cursor, tensors, whole_setting(metadata, "general", "alignment", 32));
    return metadata;
  } catch (const Error& error) {
    throw error.within(path.string());
  }
}

void File::read_tensors(const Bytes& file, Cursor& cursor, uint64_t count, int64_t alignment) {
  if (alignment < 1 || !std::has_single_bit(static_cast<uint64_t>(alignment))) {
    throw Error(ErrorCode::kBadModel, "'general.alignment' must be a power of two, not {}",
                alignment);
  }
  if (count > kMostTensors - tensors_.size()) {
    throw Error(ErrorCode::kBadModel, "it has more than {} tensors", kMostTensors);
  }
  std::vector<std::pair<int64_t, Tensor>> placed;
  for (uint64_t i = 0; i < count; ++i) {
    Tensor tensor = read_description(cursor);
    placed.emplace_back(cursor.number<int64_t>(), std::move(tensor));
  }
  std::ranges::stable_sort(placed, {}, &std::pair<int64_t, Tensor>::first);
  const int64_t start = round_up(cursor.offset(), alignment);
  int64_t end = 0;
  for (auto& [offset, tensor] : placed) {
    if (offset < end || offset % alignment != 0) {
      throw tensor_fault(tensor, "overlaps another, or is not aligned; the file is damaged");
    }
    if (const TensorType* type = find_type(tensor.type)) {
      if (tensor.shape.back() % type->unit() != 0) {
        throw tensor_fault(tensor, fmt::format("has rows of {}, which {} cannot hold",
                                               tensor.shape.back(), type->name));
      }
      const int64_t bytes = type->bytes_of(tensor.rows() * tensor.shape.back());
      end = checked_add(offset, bytes);
      if (end > file.size() - start) {
        throw tensor_fault(tensor, "lies past the end: the file is truncated; download it again");
      }
      tensor.data = file.slice(start + offset, bytes);
    }
    if (!tensors_.emplace(tensor.name, tensor).second) throw tensor_fault(tensor, "is there twice");
  }
}

void File::read_other_parts() {
  const auto stated = [](const fs::path& path, const Metadata& metadata, const char* key,
                         int64_t fallback) {
    try {
      return whole_setting(metadata, "split", key, fallback);
    } catch (const Error& error) {
      throw error.within(path.string());
    }
  };
  const int64_t count = stated(path_, metadata_, "count", 1);
  if (count <= 1) return;
  const auto name = SplitName::of(path_.filename().string());
  if (!name || name->count != count) {
    throw Error(ErrorCode::kBadModel,
                "{}: this is one of a model's {} files, and their names must end as "
                "-00001-of-{:05}.gguf does",
                path_.string(), count, count);
  }
  for (int part = 1; part <= count; ++part) {
    const fs::path path = fs::path(path_).replace_filename(name->path_of(part));
    const Metadata metadata = part == 1 ? metadata_ : read_part(path);
    if (stated(path, metadata, "no", -1) != part - 1 ||
        stated(path, metadata, "count", 0) != count) {
      throw Error(ErrorCode::kBadModel, "{}: its header says that it is not file {} of {}",
                  path.string(), part, count);
    }
  }
  const int64_t expected = stated(path_, metadata_, "tensors.count", std::ssize(tensors_));
  if (expected != std::ssize(tensors_)) {
    throw Error(ErrorCode::kBadModel, "{}: the model has {} tensors, but its files hold {}",
                path_.string(), expected, tensors_.size());
  }
}

const Tensor* File::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

Matrix File::matrix(const Tensor& tensor, int64_t first, int64_t count) const {
  const TensorType* type = find_type(tensor.type);
  if (type == nullptr) {
    throw Error(ErrorCode::kUnsupported,
                "{}: the tensor '{}' has the type {}, which Minnow does not read; it reads {}, so "
                "use a file such as Q4_K_M or Q8_0",
                path_.string(), tensor.name, type_name(tensor.type), readable_types());
  }
  const int64_t row_bytes = type->bytes_of(tensor.shape.back());
  return {.name = tensor.name,
          .rows = count,
          .columns = tensor.shape.back(),
          .storage = type->storage,
          .data = tensor.data.slice(first * row_bytes, count * row_bytes),
          .quantisation = type->quantisation};
}

}  // namespace minnow::gguf
