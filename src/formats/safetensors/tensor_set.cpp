#include "formats/safetensors/tensor_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/files.h"
#include "base/json.h"
#include "base/lfs_pointer.h"
#include "base/mapped_file.h"
#include "formats/safetensors/tensor_file.h"

namespace minnow::safetensors {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxIndexBytes = 100'000'000;

std::vector<fs::path> files_ending_in(const fs::path& folder, std::string_view ending) {
  std::vector<fs::path> found;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    // Archives made on macOS hold a "._" file beside each real one.
    if (name.ends_with(ending) && !name.starts_with('.')) found.push_back(entry.path());
  }
  std::ranges::sort(found);
  return found;
}

std::vector<fs::path> shards_of(const fs::path& index_path) {
  refuse_lfs_pointer(index_path);
  // Its keys are sorted, since it may have too many for Json's linear look-up.
  const auto index = nlohmann::json::parse(read_text_file(index_path, kMaxIndexBytes), nullptr,
                                           /*allow_exceptions=*/false);
  if (!index.contains("weight_map") || !index["weight_map"].is_object()) {
    throw Error(ErrorCode::kBadModel, "{}: not a JSON object with a 'weight_map'",
                index_path.string());
  }
  std::set<fs::path> shards;
  for (const auto& [tensor, file] : index["weight_map"].items()) {
    const fs::path name = file.is_string() ? file.get<std::string>() : "";
    if (name.empty() || name.has_root_path() || *name.lexically_normal().begin() == "..") {
      throw Error(ErrorCode::kBadModel, "{}: the file of tensor '{}' is not inside the folder",
                  index_path.string(), tensor);
    }
    shards.insert(index_path.parent_path() / name);
  }
  return {shards.begin(), shards.end()};
}

}  // namespace

Storage Tensor::storage() const {
  if (dtype == "F32") return Storage::kF32;
  if (dtype == "F16") return Storage::kF16;
  if (dtype == "BF16") return Storage::kBf16;
  throw Error(ErrorCode::kUnsupported, "{}: tensor '{}' is {}; only BF16, F16 and F32 can be read",
              data.file()->path().string(), name, dtype);
}

std::shared_ptr<const Matrix> Tensor::matrix() const {
  const int64_t count = data.size() / storage_size(storage());
  const int64_t rows = shape.empty() ? 1 : shape[0];
  auto view = std::make_shared<Matrix>(name, rows, count / std::max<int64_t>(rows, 1), storage(),
                                       data, Quantisation{});
  view->validate();
  return view;
}

std::vector<float> Tensor::floats() const {
  std::vector<float> values(data.size() / storage_size(storage()));
  read_floats(storage(), data.data(), values);
  return values;
}

std::vector<fs::path> weight_files(const fs::path& folder) {
  std::error_code error;
  const fs::path single = folder / "model.safetensors";
  if (fs::exists(single, error)) return {single};
  const std::vector<fs::path> indexes = files_ending_in(folder, ".safetensors.index.json");
  return indexes.empty() ? files_ending_in(folder, ".safetensors") : shards_of(indexes.front());
}

TensorSet::TensorSet(const fs::path& folder) : folder_(folder) {
  const std::vector<fs::path> files = weight_files(folder);
  if (files.empty()) {
    throw Error(ErrorCode::kNotFound,
                "{}: there is no .safetensors file; weights in other forms cannot be read",
                folder.string());
  }
  for (const fs::path& path : files) add_file(path);
}

void TensorSet::add_file(const fs::path& path) {
  const TensorFile file = TensorFile::open(path);
  try {
    for (const Tensor& tensor : file.tensors) insert(tensor);
  } catch (const Error& error) {
    throw error.within(path.string());
  }
}

void TensorSet::insert(const Tensor& tensor) {
  if (!tensors_.emplace(tensor.name, tensor).second) {
    throw Error(ErrorCode::kBadModel, "tensor '{}' is also in {}", tensor.name,
                find(tensor.name)->data.file()->path().string());
  }
}

const Tensor* TensorSet::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

const Tensor& TensorSet::get(std::string_view name, const std::vector<int64_t>& shape) const {
  const Tensor* tensor = find(name);
  if (tensor == nullptr) throw missing(name);
  if (tensor->shape != shape) {
    throw Error(ErrorCode::kBadModel, "{}: tensor '{}' is [{}], but the model needs [{}]",
                tensor->data.file()->path().string(), tensor->stored_name,
                fmt::join(tensor->shape, ", "), fmt::join(shape, ", "));
  }
  taken_.emplace(name);
  return *tensor;
}

Error TensorSet::missing(std::string_view name) const {
  const auto likeness = [&](const Map::value_type& entry) {
    const std::string_view other = entry.first;
    const auto start = std::ranges::mismatch(name, other).in1 - name.begin();
    const auto end = std::mismatch(name.rbegin(), name.rend(), other.rbegin(), other.rend()).first -
                     name.rbegin();
    return std::pair(!was_taken(other), start + end);
  };
  const auto nearest = std::ranges::max_element(tensors_, {}, likeness);
  return {ErrorCode::kBadModel, "{}: the tensor '{}' is missing; {}", folder_.string(), name,
          nearest == tensors_.end()
              ? "there are no tensors at all"
              : fmt::format("the nearest name there is '{:.200}'", nearest->second.stored_name)};
}

void TensorSet::rename(const std::function<std::string(const std::string&)>& new_name) {
  Map renamed;
  for (const auto& [name, tensor] : tensors_) {
    const auto [place, is_new] = renamed.emplace(new_name(name), tensor);
    if (!is_new) {
      throw Error(ErrorCode::kBadModel, "{}: '{:.200}' and '{:.200}' both stand for '{:.200}'",
                  folder_.string(), place->second.stored_name, tensor.stored_name, place->first);
    }
    place->second.name = place->first;
  }
  tensors_ = std::move(renamed);
}

}  // namespace minnow::safetensors
