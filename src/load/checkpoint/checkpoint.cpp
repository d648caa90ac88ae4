#include "load/checkpoint/checkpoint.h"

#include <algorithm>

#include "llm/vocabulary.h"
#include "load/checkpoint/tensor_names.h"
#include "load/checkpoint/tokenizer_config.h"
#include "load/checkpoint/tower_kind.h"

namespace minnow::load {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOutputMatrix = "lm_head.weight";

// Trainers update only one of the places. LFM2 has a name of its own for the key.
bool says_tied(const Checkpoint& checkpoint) {
  bool is_stated = false;
  for (const Config* config : {&checkpoint.config, &checkpoint.text_config}) {
    for (const char* key : {"tie_word_embeddings", "tie_embedding"}) {
      if (config->flag(key, false)) return true;
      is_stated = is_stated || config->has(key);
    }
  }
  return !is_stated && checkpoint.family.ties_by_default;
}

// By value, since a merge may leave one of them in a wider type.
bool hold_the_same(const Matrix& a, const Matrix& b, const CancelToken* cancel) {
  std::vector<float> first(a.columns);
  std::vector<float> second(a.columns);
  for (int64_t row = 0; row < a.rows; ++row) {
    check_cancel(cancel);
    a.fetch_row(row, first);
    b.fetch_row(row, second);
    if (first != second) return false;
  }
  return true;
}

}  // namespace

fs::path checkpoint_folder(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error) || path.filename() != "config.json") return path;
  return path.has_parent_path() ? path.parent_path() : ".";
}

bool is_checkpoint(const fs::path& path) {
  const fs::path folder = checkpoint_folder(path);
  std::error_code error;
  const auto is_weights = [](const fs::directory_entry& entry) {
    const std::string name = entry.path().filename().string();
    return name.ends_with(".safetensors") || name.ends_with(".safetensors.index.json");
  };
  return fs::exists(folder / "config.json", error) && !fs::exists(folder / "llm.mnn", error) &&
         std::any_of(fs::directory_iterator(folder, error), fs::directory_iterator(), is_weights);
}

std::vector<fs::path> checkpoint_files(const fs::path& folder) {
  std::vector<fs::path> files = safetensors::weight_files(folder);
  for (const char* name :
       {"added_tokens.json", "additional_chat_templates/default.jinja",
        "additional_chat_templates/tool_use.jinja", "chat_template.jinja", "chat_template.json",
        "config.json", "generation_config.json", "model.safetensors",
        "model.safetensors.index.json", "preprocessor_config.json", "processor_config.json",
        "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json"}) {
    if (std::ranges::count(files, folder / name) == 0) files.push_back(folder / name);
  }
  return files;
}

Config read_main_config(const fs::path& folder) {
  std::error_code error;
  if (fs::exists(folder / "llm.mnn", error) && !is_checkpoint(folder)) {
    throw Error(ErrorCode::kInvalidArgument, "{}: this is a bundle already, not a checkpoint",
                folder.string());
  }
  Config config = Config::read(folder / "config.json");
  std::ignore = find_family(config);  // Its refusal says more than one about the weights would.
  return config;
}

Checkpoint::Checkpoint(const fs::path& path)
    : Checkpoint(Component(checkpoint_folder(path), read_main_config(checkpoint_folder(path)))) {}

Checkpoint::Checkpoint(Component component, const Family* known)
    : Component(std::move(component)),
      family(known != nullptr ? *known : find_family(config)),
      text_config((config.has("text_config") ? config.section("text_config") : config)
                      .with_defaults(family.defaults)),
      trunk_prefix(config.has("text_config") ? "model.language_model." : "model."),
      width(text_config.size("hidden_size")),
      vocabulary(text_config.size("vocab_size")) {
  drop_layer_wrappers(tensors);
  if (family.tower != nullptr) family.tower->name_tensors(tensors);
  if (family.name_tensors != nullptr) family.name_tensors(tensors, text_config);
  unwrap_language_model(tensors, trunk_prefix);
  if (!says_tied(*this)) return;
  // Of two tied tensors a file may keep either.
  const std::string table = trunk_prefix + "embed_tokens.weight";
  if (tensors.find(table) == nullptr) {
    tensors.rename([&](const std::string& name) { return name == kOutputMatrix ? table : name; });
  }
  tied = tensors.find(kOutputMatrix) == nullptr;
}

void Checkpoint::tie_if_equal(const Monitor& monitor) {
  if (tied || !says_tied(*this)) return;
  const safetensors::Tensor& output = tensors.get(kOutputMatrix, {vocabulary, width});
  tied = hold_the_same(*embeddings(), *output.matrix(), monitor.cancel);
  if (tied) return tensors.erase(kOutputMatrix);
  monitor.warn(
      fmt::format("{}: config.json sets 'tie_word_embeddings', but '{:.200}' differs from the "
                  "embeddings, so it is used and they are not tied",
                  folder.string(), output.stored_name));
}

const DecoderSpec& Checkpoint::spec() const {
  if (spec_) return *spec_;
  const auto landmark = [&](int64_t layer) {
    return fmt::format("{}layers.{}.input_layernorm.weight", trunk_prefix, layer);
  };
  // A wild count is refused by the first tensor that it lacks, before so many layers cost memory.
  constexpr int64_t kManyLayers = 4096;
  const int64_t layers = text_config.size("num_hidden_layers");
  if (layers > kManyLayers) {
    for (int64_t i = 0; i < layers; ++i) std::ignore = tensors.get(landmark(i), {width});
  }
  DecoderSpec described = family.describe(text_config);
  described.prefix = trunk_prefix;
  if (has_tower() && family.tower->deepstack_layers != nullptr) {
    described.deepstack_layers = family.tower->deepstack_layers(config.section("vision_config"));
  }
  refuse_left_out("num_hidden_layers", landmark(layers));
  return spec_.emplace(std::move(described));
}

Projection Checkpoint::projection(const std::string& name,
                                  const std::vector<int64_t>& shape) const {
  return Component::projection(name, shape);
}

std::vector<float> Checkpoint::floats(const std::string& name,
                                      const std::vector<int64_t>& shape) const {
  return Component::floats(name, shape);
}

std::shared_ptr<const Matrix> Checkpoint::embeddings() const {
  return tensors.get(trunk_prefix + "embed_tokens.weight", {vocabulary, width}).matrix();
}

Projection Checkpoint::output_projection() const {
  if (!tied) return projection("lm_head", {vocabulary, width});
  Projection output{embeddings()};
  if (tensors.find("lm_head.bias") != nullptr) output.bias = floats("lm_head.bias", {vocabulary});
  return output;
}

Projection Checkpoint::head_projection(std::span<const text::TokenId> tokens) const {
  const Projection all = output_projection();
  const Matrix& matrix = *all.weight;
  const int64_t row_bytes = matrix.columns * storage_size(matrix.storage);
  std::vector<std::byte> data(tokens.size() * row_bytes);
  Projection picked;
  for (size_t i = 0; i < tokens.size(); ++i) {
    matrix.data.read(tokens[i] * row_bytes, std::span(data).subspan(i * row_bytes, row_bytes));
    if (!all.bias.empty()) picked.bias.push_back(all.bias[tokens[i]]);
  }
  picked.weight =
      std::make_shared<Matrix>(Matrix{std::string(kHeadOutput) + ".weight", std::ssize(tokens),
                                      matrix.columns, matrix.storage, Bytes(std::move(data))});
  return picked;
}

text::Tokenizer Checkpoint::load_tokenizer() const {
  return load_tokenizer(tokenizer_file(), read_tokenizer_config(folder, vocabulary).extra);
}

text::Tokenizer Checkpoint::load_tokenizer(const fs::path& file,
                                           const text::ExtraTokens& extra) const {
  std::error_code error;
  if (!fs::exists(file, error)) {
    throw Error(ErrorCode::kNotFound,
                "{}: the file is missing; transformers writes one in save_pretrained()",
                file.string());
  }
  text::Tokenizer tokenizer = text::Tokenizer::load(file, {std::string(family.model_type)}, extra);
  llm::check_vocabulary(tokenizer, vocabulary, file);
  return tokenizer;
}

}  // namespace minnow::load
