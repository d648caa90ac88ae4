#include "convert/checkpoint.h"

#include <algorithm>

#include "convert/convert.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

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

// The first of `prefixes` that some tensor has before `name`; else the last.
std::string find_prefix(const safetensors::TensorSet& tensors, const std::string& name,
                        const std::vector<std::string>& prefixes) {
  const auto found = std::ranges::find_if(
      prefixes, [&](const std::string& prefix) { return tensors.find(prefix + name) != nullptr; });
  return found != prefixes.end() ? *found : prefixes.back();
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

void check_architecture(const fs::path& folder) {
  if (!is_image_checkpoint(folder)) std::ignore = unquantised(read_main_config(folder));
}

Checkpoint::Checkpoint(const fs::path& path)
    : Checkpoint(Component(checkpoint_folder(path), read_main_config(checkpoint_folder(path)))) {}

Checkpoint::Checkpoint(Component component, const Family* known)
    : Component(std::move(component)),
      text_config(config.has("text_config") ? config.section("text_config") : config),
      family(known != nullptr ? *known : find_family(config)),
      trunk_prefix(find_prefix(tensors, "embed_tokens.weight",
                               {"model.language_model.", "language_model.model.", "", "model."})),
      width(text_config.size("hidden_size")),
      vocabulary(text_config.size("vocab_size")),
      tied(config.flag("tie_word_embeddings", text_config.flag("tie_word_embeddings", false))) {
  if (family.three_axis_rope && config.has("vision_config")) {
    tower_prefix = find_prefix(tensors, "pos_embed.weight", {"visual.", "model.visual."});
  }
}

std::shared_ptr<const Matrix> Checkpoint::embeddings() const {
  const std::string name = trunk_prefix + "embed_tokens.weight";
  // Of two tied tensors a file may keep either.
  const bool only_output =
      tied && tensors.find(name) == nullptr && tensors.find("lm_head.weight") != nullptr;
  return tensors.get(only_output ? "lm_head.weight" : name, {vocabulary, width}).matrix();
}

Projection Checkpoint::output_projection() const {
  if (tied) return {embeddings()};
  return projection(find_prefix(tensors, "lm_head.weight", {"language_model.", ""}) + "lm_head",
                    {vocabulary, width});
}

text::Tokenizer Checkpoint::load_tokenizer(const fs::path& file) const {
  std::error_code error;
  if (!fs::exists(file, error)) {
    throw Error(ErrorCode::kNotFound,
                "{}: the file is missing; transformers writes one in save_pretrained()",
                file.string());
  }
  text::Tokenizer tokenizer = text::Tokenizer::load(file, {std::string(family.model_type)});
  if (tokenizer.size() > vocabulary) {
    throw Error(ErrorCode::kBadModel, "{}: it has {} tokens, but the model has only {}",
                file.string(), tokenizer.size(), vocabulary);
  }
  return tokenizer;
}

}  // namespace minnow::convert
