#include "load/checkpoint/checkpoint_source.h"

#include <future>

#include "base/json.h"
#include "load/chat_format.h"
#include "load/checkpoint/chat_settings.h"
#include "load/checkpoint/decoder_graph.h"
#include "load/checkpoint/tensor_names.h"
#include "load/checkpoint/tokenizer_config.h"
#include "load/repairs.h"

namespace minnow::load {
namespace {

// Each method opens a Checkpoint of its own, since threads cannot share one. That reads only
// headers.
class CheckpointSource final : public Source {
 public:
  explicit CheckpointSource(const std::filesystem::path& path) : folder_(checkpoint_folder(path)) {}

  [[nodiscard]] llm::ModelFiles files() const override {
    return {.folder = folder_,
            .graph = folder_,
            .weights = folder_,
            .tokenizer = folder_ / "tokenizer.json"};
  }

  [[nodiscard]] std::vector<std::filesystem::path> config_files() const override {
    return {folder_ / "config.json"};
  }
  [[nodiscard]] std::vector<std::string> ignored_keys() const override { return {}; }
  [[nodiscard]] llm::StoredSettings read_settings(const Monitor& /*monitor*/) const override {
    return {};
  }

  [[nodiscard]] text::Tokenizer read_tokenizer() const override {
    return Checkpoint(folder_).load_tokenizer();
  }

  [[nodiscard]] llm::ChatFormat read_chat_format(const text::Tokenizer& tokenizer) const override {
    const Checkpoint checkpoint(folder_);
    const text::StoredChat chat = read_chat_settings(checkpoint, tokenizer).chat;
    const std::string tools = read_templates(folder_).tools;
    const Json variables = template_variables(checkpoint, chat.chat_template + tools);
    return make_chat_format({.chat = chat.chat_template,
                             .tools = tools,
                             .bos_token = chat.bos,
                             .eos_token = chat.eos,
                             .context = &variables},
                            tokenizer, Json::object());
  }

  [[nodiscard]] llm::ModelParts read_parts(const llm::Settings& settings,
                                           const std::shared_ptr<Backend>& /*backend*/,
                                           const Monitor& monitor) const override {
    Checkpoint checkpoint(folder_);
    checkpoint.tie_if_equal(monitor);
    llm::ModelParts parts;
    parts.paths = files();
    parts.model_type = checkpoint.family.model_type;
    parts.trained_length = trained_length(checkpoint.text_config);
    parts.decoder = build_decoder(checkpoint.spec(), checkpoint, Host::kMinnow);
    parts.embeddings = checkpoint.embeddings();
    std::promise<text::Tokenizer> tokenizer;
    tokenizer.set_value(checkpoint.load_tokenizer());
    parts.tokenizer = tokenizer.get_future();
    parts.read_chat_format = std::bind_front(&CheckpointSource::read_chat_format, *this);
    const auto is_spare = [](std::string_view name) {
      return name.starts_with(kHeadPrefix) || name.starts_with(kTowerPrefix);
    };
    checkpoint.warn_of_unused(is_spare, monitor);
    restore_lost_facts(parts, llm::describe(parts.decoder), {.ties_embeddings = checkpoint.tied},
                       settings);
    return parts;
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace

std::shared_ptr<const Source> open_checkpoint(const std::filesystem::path& path,
                                              const Monitor& /*monitor*/) {
  return std::make_shared<CheckpointSource>(path);
}

}  // namespace minnow::load
