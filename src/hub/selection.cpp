#include "hub/selection.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <set>

#include "hub/gguf_variants.h"

namespace minnow::hub {
namespace {

using Words = std::initializer_list<std::string_view>;

bool is_any(std::string_view name, Words words) {
  return std::find(words.begin(), words.end(), name) != words.end();
}

bool starts_with_any(std::string_view name, Words words) {
  return std::any_of(words.begin(), words.end(), [&](auto word) { return name.starts_with(word); });
}

bool ends_with_any(std::string_view name, Words words) {
  return std::any_of(words.begin(), words.end(), [&](auto word) { return name.ends_with(word); });
}

/// With its slash; empty at the top.
std::string folder_of(std::string_view path) {
  return std::string(path.substr(0, path.rfind('/') + 1));
}
std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

class Selector {
 public:
  explicit Selector(const Listing& listing) {
    for (const RemoteFile& file : listing) paths_.insert(file.path);
    for (const RemoteFile& file : listing) {
      if (file.path.ends_with(".mnn") && !in_other_model(file.path)) is_bundle_ = true;
      if (is_weights(name_of(file.path)) && in_checkpoint(file.path)) is_checkpoint_ = true;
    }
  }

  [[nodiscard]] bool needs(const std::string& path) const {
    if (is_bundle_) return bundle_needs(path);
    return is_checkpoint_ && (is_supplement(path) || is_module_file(path) ||
                              (in_checkpoint(path) && checkpoint_needs(path)));
  }

  [[nodiscard]] bool looks_whole() const {
    if (is_bundle_ && has("dit.mnn")) {
      return has_all({"text_encoder.mnn", "vae_decoder.mnn", "tokenizer.json", "vae_config.json"});
    }
    const bool tokenizer = has("tokenizer.json") || has("tokenizer.txt") || has("tokenizer.mtok");
    if (is_bundle_) {
      return tokenizer && has_all({"config.json", "llm_config.json", "llm.mnn", "llm.mnn.weight"});
    }
    return is_checkpoint_ && tokenizer && has_all({"config.json", "tokenizer_config.json"}) &&
           (has("model.safetensors") || (has("model.safetensors.index.json") && has_every_shard()));
  }

 private:
  [[nodiscard]] bool has(std::string_view path) const { return paths_.contains(path); }

  [[nodiscard]] bool has_all(Words paths) const {
    return std::all_of(paths.begin(), paths.end(), [&](auto path) { return has(path); });
  }

  /// Shards are named like model-00001-of-00004.safetensors.
  [[nodiscard]] bool has_every_shard() const {
    long present = 0;
    long expected = 0;
    for (const std::string& path : paths_) {
      const size_t of = path.rfind("-of-");
      if (of == std::string::npos || !is_weights(path) || !in_checkpoint(path)) continue;
      ++present;
      expected = std::strtol(path.c_str() + of + 4, nullptr, 10);
    }
    return present == expected;
  }

  /// A folder with a config.json of its own holds a variant, not a part, of the model at the top.
  [[nodiscard]] bool in_other_model(const std::string& path) const {
    for (size_t slash = path.find('/'); slash != std::string::npos;
         slash = path.find('/', slash + 1)) {
      if (has(path.substr(0, slash) + "/config.json")) return true;
    }
    return false;
  }

  [[nodiscard]] bool bundle_needs(const std::string& path) const {
    const std::string_view name = name_of(path);
    if (in_other_model(path) || ends_with_any(name, {".mnn.json", "export_args.json"}))
      return false;
    if (ends_with_any(name, {".mnn", ".weight", ".vocab", ".mtok", "tokenizer.txt"})) return true;
    if (name.find("embed") != std::string_view::npos && name.ends_with(".bin")) return true;
    // The configuration can rename any file, so at the top only foreign formats are left out.
    return folder_of(path).empty() && ends_with_any(name, {".json", ".txt", ".bin", ".jinja"}) &&
           !starts_with_any(name, {"pytorch_model", "training_args", "openvino"});
  }

  /// A diffusion pipeline keeps each of its models in a folder.
  [[nodiscard]] bool in_checkpoint(const std::string& path) const {
    const auto depth = std::count(path.begin(), path.end(), '/');
    if (!has("model_index.json")) return depth == 0 && has("config.json");
    return path == "model_index.json" ||
           (depth == 1 && !starts_with_any(path, {"onnx/", "assets/"}));
  }

  /// sentence-transformers lists a model's stages, and keeps each in a folder such as 1_Pooling.
  [[nodiscard]] bool is_module_file(const std::string& path) const {
    if (!has("modules.json")) return false;
    if (folder_of(path).empty()) {
      return is_any(
          path, {"modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"});
    }
    return path[0] >= '0' && path[0] <= '9' && std::ranges::count(path, '/') == 1 &&
           is_any(name_of(path), {"config.json", "model.safetensors"});
  }

  static bool is_weights(std::string_view name) {
    return name.ends_with(".safetensors") && !starts_with_any(name, {"consolidated", "adapter_"});
  }

  [[nodiscard]] bool checkpoint_needs(const std::string& path) const {
    const std::string_view name = name_of(path);
    if (is_any(name, {"tokenizer.model", "vocab.json", "merges.txt", "added_tokens.json"})) {
      return !has(folder_of(path) + "tokenizer.json");
    }
    if (name.ends_with(".index.json")) return is_weights(name.substr(0, name.rfind(".index.json")));
    return is_weights(name) ||
           is_any(name, {"config.json", "generation_config.json", "tokenizer.json",
                         "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
                         "chat_template.json", "preprocessor_config.json", "processor_config.json",
                         "model_index.json", "scheduler_config.json"});
  }

  std::set<std::string, std::less<>> paths_;
  bool is_bundle_ = false;
  bool is_checkpoint_ = false;
};

}  // namespace

Listing needed_files(const Listing& listing, std::string_view prefix) {
  const Selector selector(listing);
  Listing needed;
  for (const RemoteFile& file : listing) {
    if (selector.needs(file.path) && file.path.starts_with(prefix)) needed.push_back(file);
  }
  std::sort(needed.begin(), needed.end(),
            [](const RemoteFile& a, const RemoteFile& b) { return a.size < b.size; });
  return needed;
}

Listing files_to_fetch(const Listing& listing, const Settings& settings) {
  if (!settings.choose_files) return needed_files(listing, settings.only_prefix);
  std::vector<std::string> paths;
  for (const RemoteFile& file : listing) paths.push_back(file.path);
  paths = settings.choose_files(paths);
  Listing chosen = listing;
  std::erase_if(chosen,
                [&](const RemoteFile& file) { return std::ranges::count(paths, file.path) == 0; });
  return chosen;
}

Listing files_to_fetch(const Plan& plan, const Settings& settings) {
  const ModelName name = parse_name(plan.name);
  return means_gguf(name, plan.listing, settings) ? choose_variant(plan.listing, name.quant).files
                                                  : files_to_fetch(plan.listing, settings);
}

bool is_supplement(std::string_view path) {
  return path == "added_tokens.json" || name_of(path) == "sampling_config.json" ||
         path.starts_with("vae_encoder.mnn") ||
         (path.starts_with("additional_chat_templates/") && path.ends_with(".jinja"));
}

bool looks_whole(const Listing& files) { return Selector(files).looks_whole(); }

}  // namespace minnow::hub
