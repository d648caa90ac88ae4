#include "diffusion/adapter.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>

#include "base/content_hash.h"
#include "base/file_watch.h"
#include "base/hash.h"
#include "base/json_value.h"
#include "formats/safetensors/tensor_file.h"

namespace minnow::diffusion {
namespace {

using safetensors::Tensor;

struct ModuleTensors {
  const Tensor* down = nullptr;
  const Tensor* up = nullptr;
  const Tensor* alpha = nullptr;
};

struct Ending {
  std::string_view text;
  const Tensor* ModuleTensors::* role;
};

constexpr auto kEndings = std::to_array<Ending>({
    {".lora_A.weight", &ModuleTensors::down},
    {".lora_B.weight", &ModuleTensors::up},
    {".lora_A.default.weight", &ModuleTensors::down},
    {".lora_B.default.weight", &ModuleTensors::up},
    {".lora.down.weight", &ModuleTensors::down},
    {".lora.up.weight", &ModuleTensors::up},
    {".lora_down.weight", &ModuleTensors::down},
    {".lora_up.weight", &ModuleTensors::up},
    {".lora_down", &ModuleTensors::down},
    {".lora_up", &ModuleTensors::up},
    {".alpha", &ModuleTensors::alpha},
});

// What trainers put before a module's name, in the order in which they nest.
constexpr auto kWrappers =
    std::to_array<std::string_view>({"base_model.", "model.", "transformer.", "diffusion_model.",
                                     "lora_unet_", "lora_transformer_"});

std::string_view unwrapped(std::string_view module) {
  for (const std::string_view wrapper : kWrappers) {
    if (module.starts_with(wrapper)) module.remove_prefix(wrapper.size());
  }
  return module;
}

// By layer_key().
std::map<std::string, ModuleTensors> group_by_module(const std::vector<Tensor>& tensors) {
  std::map<std::string, ModuleTensors> modules;
  for (const Tensor& tensor : tensors) {
    const std::string_view name = tensor.name;
    const auto ending = std::ranges::find_if(
        kEndings, [&](const Ending& known) { return name.ends_with(known.text); });
    if (ending == kEndings.end()) {
      throw Error(ErrorCode::kUnsupported,
                  "the tensor '{:.200}' is no part of a low-rank pair; only plain LoRA can be "
                  "applied, and not DoRA, LoKr, LoHa or replaced weights",
                  name);
    }
    const std::string key = layer_key(unwrapped(name.substr(0, name.size() - ending->text.size())));
    if (const Tensor* other = std::exchange(modules[key].*ending->role, &tensor)) {
      throw Error(ErrorCode::kBadModel, "the tensors '{:.200}' and '{:.200}' mean the same",
                  other->name, name);
    }
  }
  if (modules.empty()) throw Error(ErrorCode::kBadModel, "it holds no tensors");
  return modules;
}

template <typename T>
double stored_number(const Tensor& tensor) {
  T value{};
  std::memcpy(&value, tensor.data.data(), sizeof(value));
  return static_cast<double>(value);
}

double alpha_in(const Tensor& tensor) {
  if (std::ranges::any_of(tensor.shape, [](int64_t extent) { return extent != 1; })) {
    throw Error(ErrorCode::kBadModel, "the tensor '{:.200}' is not one number", tensor.name);
  }
  if (tensor.dtype == "I64") return stored_number<int64_t>(tensor);
  if (tensor.dtype == "I32") return stored_number<int32_t>(tensor);
  return tensor.dtype == "F64" ? stored_number<double>(tensor) : tensor.floats()[0];
}

// PEFT's settings, which diffusers stores in the metadata under the name of the pipeline's part.
class PeftSettings {
 public:
  explicit PeftSettings(const Json& object) {
    if (!object.is_object()) throw Error(ErrorCode::kBadModel, "its settings are not an object");
    const auto member = [&](const std::string& key) -> const Json& {
      const Json* of_part = find_member(object, "transformer." + key);
      return of_part != nullptr ? *of_part : member_or_null(object, key);
    };
    if (const Json& alpha = member("lora_alpha"); !alpha.is_null()) alpha_ = number(alpha);
    divides_by_root_ = member("use_rslora") == true;
    for (const auto& [pattern, alpha] : member("alpha_pattern").items()) {
      add_pattern(pattern, number(alpha));
    }
  }

  [[nodiscard]] double scale(const std::string& layer, int64_t rank,
                             std::optional<double> own_alpha) const {
    const auto size = static_cast<double>(rank);
    const double alpha = own_alpha ? *own_alpha : alpha_of(layer).value_or(size);
    return alpha / (divides_by_root_ ? std::sqrt(size) : size);
  }

 private:
  static double number(const Json& value) {
    if (value.is_number()) return value.get<double>();
    throw Error(ErrorCode::kBadModel, "an alpha in its settings is not a number");
  }

  // PEFT takes a regular expression for the end of a name, but writes only names.
  void add_pattern(std::string pattern, double alpha) {
    std::erase_if(pattern, [](char c) { return c == '\\' || c == '^' || c == '$'; });
    if (pattern.find_first_of("*+?|([{") != std::string::npos) {
      throw Error(ErrorCode::kUnsupported, "its alpha_pattern '{:.200}' is not a module's name",
                  pattern);
    }
    alphas_by_ending_.emplace_back("_" + layer_key(unwrapped(pattern)), alpha);
  }

  [[nodiscard]] std::optional<double> alpha_of(const std::string& layer) const {
    const std::string whole = "_" + layer;
    for (const auto& [ending, alpha] : alphas_by_ending_) {
      if (whole.ends_with(ending)) return alpha;
    }
    return alpha_;
  }

  std::optional<double> alpha_;
  bool divides_by_root_ = false;
  std::vector<std::pair<std::string, double>> alphas_by_ending_;
};

Json stored_settings(const safetensors::TensorFile& file, const std::filesystem::path& path) {
  constexpr const char* kKey = "lora_adapter_metadata";
  constexpr int64_t kMostValues = 20'000;
  if (const auto found = file.metadata.find(kKey); found != file.metadata.end()) {
    return parse_json(found->second, kKey, ErrorCode::kBadModel, kMostValues);
  }
  const std::filesystem::path beside = path.parent_path() / kPeftSettingsFile;
  std::error_code ignored;
  const bool has_file =
      path.filename() == kPeftWeightsFile && std::filesystem::exists(beside, ignored);
  return has_file ? read_json_file(beside, ErrorCode::kBadModel) : Json::object();
}

LowRankUpdate read_update(const std::string& layer, const ModuleTensors& module,
                          const PeftSettings& settings) {
  const auto [down, up, alpha] = module;
  if (down == nullptr || up == nullptr) {
    const Tensor* present = down != nullptr ? down : up;
    throw Error(ErrorCode::kBadModel, "the tensor '{:.200}' lacks its {} matrix",
                (present != nullptr ? present : alpha)->name, down == nullptr ? "down" : "up");
  }
  if (down->shape.size() != 2 || up->shape.size() != 2 || down->shape[0] != up->shape[1] ||
      down->data.empty() || up->data.empty()) {
    throw Error(ErrorCode::kBadModel,
                "'{:.200}' is [{}] and '{:.200}' is [{}], not [rank, inputs] and [outputs, rank]",
                down->name, fmt::join(down->shape, ", "), up->name, fmt::join(up->shape, ", "));
  }
  const double scale = settings.scale(
      layer, down->shape[0], alpha != nullptr ? std::optional(alpha_in(*alpha)) : std::nullopt);
  if (!(std::abs(scale) < 1e30)) {
    throw Error(ErrorCode::kBadModel, "the alpha of '{:.200}' is not a finite number", down->name);
  }
  return {layer, down->name, down->matrix(), up->matrix(), static_cast<float>(scale)};
}

// ComfyUI's model joins the two layers that read the MLP's input, with the gate's rows first.
void add_update(const LowRankUpdate& update, std::vector<LowRankUpdate>& updates) {
  constexpr std::string_view kJoined = "gate_up";
  if (!update.layer.ends_with(kJoined) || update.up->rows % 2 != 0)
    return updates.push_back(update);
  const std::string stem = update.layer.substr(0, update.layer.size() - kJoined.size());
  const int64_t bytes = update.up->data.size() / 2;
  for (const int half : {0, 1}) {
    Matrix up = *update.up;
    up.rows /= 2;
    up.data = up.data.slice(half * bytes, bytes);
    updates.push_back({stem + (half == 0 ? "gate_layer" : "proj"), update.tensor, update.down,
                       std::make_shared<const Matrix>(std::move(up)), update.scale});
  }
}

Adapter read_adapter(const std::filesystem::path& path, const CancelToken* cancel) {
  const safetensors::TensorFile file = safetensors::TensorFile::open(path);
  Adapter adapter{.name = path.filename().string()};
  try {
    const PeftSettings settings(stored_settings(file, path));
    for (const auto& [layer, module] : group_by_module(file.tensors)) {
      add_update(read_update(layer, module, settings), adapter.updates);
    }
  } catch (const Error& error) {
    throw error.within(path.string());
  }
  // Pictures and resume files store it. The scales are in it since another file may set them.
  uint64_t hash = hash_content(file.bytes, 0, cancel);
  for (const LowRankUpdate& update : adapter.updates) {
    hash = hash_bytes(std::as_bytes(std::span(&update.scale, 1)), hash);
  }
  adapter.fingerprint = hash_digits(hash);
  return adapter;
}

}  // namespace

std::shared_ptr<const Adapter> Adapter::open(const std::filesystem::path& path,
                                             const CancelToken* cancel) {
  const auto watch = std::make_shared<FileWatch>();
  auto adapter = std::make_shared<Adapter>(watch->use([&] { return read_adapter(path, cancel); }));
  adapter->file = watch;
  return adapter;
}

std::string layer_key(std::string_view module) {
  std::string key(module);
  std::ranges::replace(key, '.', '_');
  return key;
}

}  // namespace minnow::diffusion
