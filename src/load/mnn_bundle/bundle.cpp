#include "load/mnn_bundle/bundle.h"

#include <algorithm>
#include <cmath>

#include "base/files.h"
#include "base/json_value.h"
#include "load/mnn_bundle/config_keys.h"

namespace minnow::load {
namespace {

namespace fs = std::filesystem;

// Merging objects takes time in proportion to the square of their keys.
void check_key_counts(const Json& value, const fs::path& path) {
  constexpr size_t kMaxConfigKeys = 4096;
  if (!value.is_object()) return;
  if (value.size() > kMaxConfigKeys) {
    throw Error(ErrorCode::kBadModel, "{}: an object has more than {} keys", path.string(),
                kMaxConfigKeys);
  }
  for (const Json& member : value) check_key_counts(member, path);
}

Json read_object(const fs::path& path) {
  Json value = read_json_file(path, ErrorCode::kBadModel);
  check_key_counts(value, path);
  if (!value.is_object()) {
    throw Error(ErrorCode::kBadModel, "{}: must hold a JSON object, not {}", path.string(),
                value.type_name());
  }
  return value;
}

// Adds the dotted name of each value of `earlier` that `later` replaces by another.
void list_overridden(const std::string& name, const Json& earlier, const Json& later,
                     std::vector<std::string>& names) {
  if (!earlier.is_object() || !later.is_object()) {
    if (earlier != later) names.push_back(name);
    return;
  }
  for (const auto& [key, value] : later.items()) {
    if (!earlier.contains(key)) continue;
    list_overridden(fmt::format("{}.{:.80}", name, key), earlier[key], value, names);
  }
}

}  // namespace

Bundle Bundle::open(const fs::path& path, const Monitor& monitor) {
  if (!is_present(path)) throw Error(ErrorCode::kNotFound, "{}: no such folder", path.string());
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  if (!is_folder && path.extension() != ".json") {
    throw Error(ErrorCode::kInvalidArgument, "{}: give a bundle's folder or its config.json",
                path.string());
  }
  Bundle bundle;
  bundle.folder_ = is_folder ? path : path.has_parent_path() ? path.parent_path() : ".";
  bundle.config_ = std::make_shared<const Json>(Json::object());

  const fs::path entry = is_folder ? path / "config.json" : path;
  bundle.entry_ = entry;
  if (is_present(entry)) bundle.merge(entry, read_object(entry), monitor);
  if (!bundle.text("base_dir").value_or("").empty()) bundle.folder_ = bundle.file("base_dir", "");

  const fs::path facts = bundle.file("llm_config", "llm_config.json");
  if (is_present(facts)) {
    bundle.merge(facts, read_object(facts), monitor);
  } else if (bundle.find("llm_config") != nullptr || bundle.find("hidden_size") == nullptr) {
    throw Error(ErrorCode::kNotFound, "{}: no such file, so this is not a whole MNN chat bundle",
                facts.string());
  }

  const fs::path context = bundle.file("context_file", "context.json");
  if (is_present(context) || bundle.find("context_file") != nullptr) {
    bundle.merge(context, {{"jinja", {{"context", read_object(context)}}}}, monitor);
  }
  bundle.warn_of_idle_keys(monitor);
  return bundle;
}

// Exporters write some of these keys too, but into llm_config.json.
void Bundle::warn_of_idle_keys(const Monitor& monitor) const {
  const bool has_jinja = config_->contains(Json::json_pointer("/jinja/chat_template"));
  for (const auto& item : config_->items()) {
    const std::string& key = item.key();
    std::string_view advice = advice_on_key(key);
    if (has_jinja && key.ends_with("prompt_template"))
      advice = "the model's Jinja template is used";
    if (!advice.empty() && is_users_key(key)) warn_ignored(key, advice, monitor);
  }
}

Bundle::Bundle(fs::path folder, Json config, const Monitor& monitor)
    : folder_(std::move(folder)), config_(std::make_shared<const Json>(Json::object())) {
  MINNOW_ASSERT(config.is_object());
  merge(folder_ / "config.json", std::move(config), monitor);
}

void Bundle::merge(const fs::path& source, Json keys, const Monitor& monitor) {
  Source record{source.string(), {}};
  vet_keys(keys, record.path, monitor);
  for (const auto& [key, value] : keys.items()) {
    record.keys.push_back(key);
    std::vector<std::string> overridden;
    if (const Json* earlier = find(key)) list_overridden(key, *earlier, value, overridden);
    for (const std::string& name : overridden) {
      monitor.warn(fmt::format("{}: '{}' is ignored: {} overrides it", source_of(key), name,
                               source.filename().string()));
    }
  }
  Json merged = *config_;
  merged.update(keys, /*merge_objects=*/true);
  config_ = std::make_shared<const Json>(std::move(merged));
  sources_.push_back(std::move(record));
  for (const std::string& key : sources_.back().keys) {
    if (is_file_key(key)) (void)file(key, "");
  }
}

const Json* Bundle::find(std::string_view key) const {
  const auto found = config_->find(key);
  return found == config_->end() ? nullptr : &*found;
}

std::optional<bool> Bundle::flag(std::string_view key) const {
  return value_as<bool>(member_or_null(*config_, key));
}

std::optional<int64_t> Bundle::integer(std::string_view key) const {
  const std::optional<double> value = number(key);
  if (!value || std::abs(*value) > 1e18) return std::nullopt;
  return static_cast<int64_t>(*value);
}

std::optional<double> Bundle::number(std::string_view key) const {
  return value_as<double>(member_or_null(*config_, key));
}

std::optional<std::string> Bundle::text(std::string_view key) const {
  return value_as<std::string>(member_or_null(*config_, key));
}

fs::path Bundle::file(std::string_view key, std::string_view fallback) const {
  std::string name = text(key).value_or("");
  if (name.empty()) name = fallback;
  const fs::path relative = fs::path(name).lexically_normal();
  const bool climbs = !relative.empty() && *relative.begin() == "..";
  if (climbs || relative.has_root_path() || name.find('\0') != std::string::npos) {
    throw Error(ErrorCode::kBadModel,
                "{}: '{}' names {:.200}, which is outside the bundle's folder; put the file, or a "
                "symbolic link to it, inside",
                source_of(key), key, dump_json(name));
  }
  return folder_ / relative;
}

fs::path Bundle::graph_file() const { return file("llm_model", "llm.mnn"); }

fs::path Bundle::weight_file() const {
  fs::path named = file("llm_weight", "llm.mnn.weight");
  if (find("llm_weight") != nullptr || is_present(named)) return named;
  return graph_file() += ".weight";
}

fs::path Bundle::tokenizer_file() const {
  const bool only_binary =
      !is_present(folder_ / "tokenizer.txt") && is_present(folder_ / "tokenizer.mtok");
  return file("tokenizer_file", only_binary ? "tokenizer.mtok" : "tokenizer.txt");
}

std::string Bundle::source_of(std::string_view key) const {
  for (auto source = sources_.rbegin(); source != sources_.rend(); ++source) {
    if (std::ranges::find(source->keys, key) != source->keys.end()) return source->path;
  }
  return (folder_ / "llm_config.json").string();
}

bool Bundle::is_users_key(std::string_view key) const {
  return find(key) != nullptr && source_of(key) == entry_.string();
}

void Bundle::warn_ignored(std::string_view key, std::string_view reason,
                          const Monitor& monitor) const {
  monitor.warn(fmt::format("{}: '{}' is ignored: {}", source_of(key), key, reason));
}

std::vector<std::string> Bundle::ignored_keys() const {
  std::vector<std::string> keys;
  for (const auto& item : config_->items()) {
    if (is_ignored_key(item.key())) keys.push_back(item.key());
  }
  return keys;
}

}  // namespace minnow::load
