#include "formats/safetensors/tensor_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/checked.h"
#include "base/json.h"
#include "base/lfs_pointer.h"
#include "base/mapped_file.h"

namespace minnow::safetensors {
namespace {

// Sorted keys, since a header may have too many for Json's linear look-up.
using Header = nlohmann::json;

constexpr int64_t kLengthBytes = 8;
constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

// 0 for a type whose size is not known here; such a tensor can be skipped but not read.
int64_t element_size(std::string_view dtype) {
  if (dtype == "F64" || dtype == "I64" || dtype == "U64") return 8;
  if (dtype == "F32" || dtype == "I32" || dtype == "U32") return 4;
  if (dtype == "F16" || dtype == "BF16" || dtype == "I16" || dtype == "U16") return 2;
  return dtype == "I8" || dtype == "U8" || dtype == "BOOL" || dtype.starts_with("F8") ? 1 : 0;
}

std::vector<int64_t> read_sizes(const Header& entry, const char* key) {
  const auto list = entry.find(key);
  const auto is_size = [](const Header& item) {
    return item.is_number_unsigned() && item.get<int64_t>() >= 0;
  };
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, is_size)) {
    throw Error(ErrorCode::kBadModel, "'{}' is not a list of sizes", key);
  }
  return list->get<std::vector<int64_t>>();
}

Tensor read_entry(const std::string& name, const Header& entry, const Bytes& data) {
  if (!entry.is_object() || !entry.contains("dtype") || !entry["dtype"].is_string()) {
    throw Error(ErrorCode::kBadModel, "it has no 'dtype'");
  }
  Tensor tensor{name, entry["dtype"].get<std::string>(), read_sizes(entry, "shape")};
  tensor.stored_name = name;
  const std::vector<int64_t> range = read_sizes(entry, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) {
    throw Error(ErrorCode::kBadModel, "'data_offsets' is not a start and an end");
  }
  if (range[1] > data.size()) {
    throw Error(ErrorCode::kBadModel,
                "it ends at byte {}, but the file has {} bytes; download the file again",
                checked_add(data.file_offset(), range[1]), data.file()->size());
  }
  tensor.data = data.slice(range[0], range[1] - range[0]);
  int64_t needed = element_size(tensor.dtype);
  for (const int64_t extent : tensor.shape) needed = checked_mul(needed, extent);
  if (element_size(tensor.dtype) != 0 && needed != tensor.data.size()) {
    throw Error(ErrorCode::kBadModel, "{} [{}] needs {} bytes but has {}", tensor.dtype,
                fmt::join(tensor.shape, ", "), needed, tensor.data.size());
  }
  return tensor;
}

// The header's text, then the data after it.
std::pair<std::string_view, Bytes> split(const Bytes& file) {
  const std::string_view all(reinterpret_cast<const char*>(file.data()), file.size());
  if (all.starts_with("GGUF") || all.starts_with("PK\3\4")) {
    throw Error(ErrorCode::kBadModel, "despite its name, it is {}",
                all[0] == 'G' ? "a GGUF file" : "a zip archive, as PyTorch's checkpoints are");
  }
  if (file.size() < kLengthBytes) {
    throw Error(ErrorCode::kBadModel, "{} bytes are too few for a safetensors file", file.size());
  }
  uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof(length));
  if (length > kMaxHeaderBytes || length > all.size() - kLengthBytes) {
    throw Error(ErrorCode::kBadModel,
                "not a whole safetensors file: its header claims {} of its {} bytes", length,
                file.size());
  }
  const int64_t start = kLengthBytes + static_cast<int64_t>(length);
  return {all.substr(kLengthBytes, length), file.slice(start, file.size() - start)};
}

void check_disjoint(std::vector<Tensor>& tensors) {
  std::ranges::sort(tensors, {}, [](const Tensor& tensor) {
    return std::pair(tensor.data.data(), tensor.data.size());
  });
  for (size_t i = 1; i < tensors.size(); ++i) {
    const Tensor& before = tensors[i - 1];
    if (before.data.data() + before.data.size() > tensors[i].data.data()) {
      throw Error(ErrorCode::kBadModel, "the tensors '{}' and '{}' overlap", before.name,
                  tensors[i].name);
    }
  }
}

void read_header(TensorFile& file) {
  const auto [text, data] = split(file.bytes);
  const Header header = Header::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) throw Error(ErrorCode::kBadModel, "its header is not a JSON object");
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      for (const auto& [key, value] : entry.items()) {
        if (value.is_string()) file.metadata[key] = value.get<std::string>();
      }
      continue;
    }
    try {
      file.tensors.push_back(read_entry(name, entry, data));
    } catch (const Error& error) {
      throw error.within(fmt::format("tensor '{}'", name));
    }
  }
  check_disjoint(file.tensors);
}

}  // namespace

TensorFile TensorFile::open(const std::filesystem::path& path) {
  refuse_lfs_pointer(path);
  TensorFile file{Bytes(MappedFile::open(path))};
  try {
    read_header(file);
  } catch (const Error& error) {
    throw error.within(path.string());
  }
  return file;
}

}  // namespace minnow::safetensors
