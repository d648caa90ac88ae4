#include "load/checkpoint/component.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/finite.h"

namespace minnow::load {
namespace {

namespace fs = std::filesystem;

// Older versions of transformers saved these tables, which are computed and not trained.
bool is_buffer(std::string_view name) {
  return name.ends_with("inv_freq") || name.ends_with("_cached") || name.ends_with("position_ids");
}

void warn_of_left_out(const fs::path& folder, std::string_view what,
                      const std::vector<std::string>& names, const Monitor& monitor) {
  constexpr size_t kMostNamed = 8;
  if (names.empty()) return;
  const size_t named = std::min(names.size(), kMostNamed);
  monitor.warn(
      fmt::format("{}: these {} are left out: {}{}", folder.string(), what,
                  fmt::join(names.begin(), names.begin() + static_cast<ptrdiff_t>(named), ", "),
                  named < names.size() ? fmt::format(" and {} more", names.size() - named) : ""));
}

}  // namespace

Config unquantised(Config config) {
  if (config.has("quantization_config")) {
    throw config.unsupported("quantization_config", "use the unquantised checkpoint");
  }
  return config;
}

Component::Component(std::filesystem::path path, Config settings)
    : folder(std::move(path)), config(unquantised(std::move(settings))), tensors(folder) {}

Projection Component::projection(const std::string& name, const std::vector<int64_t>& shape) const {
  Projection projection{tensors.get(name + ".weight", shape).matrix()};
  if (tensors.find(name + ".bias") != nullptr) projection.bias = floats(name + ".bias", {shape[0]});
  return projection;
}

std::vector<float> Component::floats(const std::string& name,
                                     const std::vector<int64_t>& shape) const {
  std::vector<float> values = tensors.get(name, shape).floats();
  if (!all_finite(values)) {
    throw Error(ErrorCode::kBadModel, "{}: tensor '{}' has a value that is not finite",
                folder.string(), name);
  }
  return values;
}

void Component::refuse_left_out(std::string_view key, const std::string& tensor) const {
  if (tensors.find(tensor) != nullptr) {
    throw config.fault(key, fmt::format("leaves out the tensor '{}'", tensor));
  }
}

void Component::warn_of_unused(FunctionRef<bool(std::string_view)> is_spare,
                               const Monitor& monitor) const {
  std::vector<std::string> unused;
  for (const auto& [name, tensor] : tensors.all()) {
    if (tensors.was_taken(name) || is_buffer(name) || is_spare(name)) continue;
    unused.push_back(fmt::format("'{:.200}'", tensor.stored_name));
  }
  warn_of_left_out(folder, "tensors have no place in the model that config.json describes, and",
                   unused, monitor);

  const std::vector<fs::path> read = safetensors::weight_files(folder);
  std::vector<std::string> unread;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    // Mistral's "consolidated" file is the same weights under other names.
    if (name.ends_with(".safetensors") && !name.starts_with('.') &&
        !name.starts_with("consolidated") && std::ranges::count(read, entry.path()) == 0) {
      unread.push_back(name);
    }
  }
  std::ranges::sort(unread);
  warn_of_left_out(folder, "files are no part of the model's weights, and", unread, monitor);
}

}  // namespace minnow::load
