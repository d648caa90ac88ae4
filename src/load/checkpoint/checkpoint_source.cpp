#include "load/checkpoint/checkpoint_source.h"

#include <algorithm>
#include <functional>
#include <future>
#include <utility>

#include "base/json.h"
#include "load/chat_format.h"
#include "load/checkpoint/chat_settings.h"
#include "load/checkpoint/decoder_graph.h"
#include "load/checkpoint/tensor_file.h"
#include "load/checkpoint/tensor_names.h"
#include "load/checkpoint/tokenizer_config.h"
#include "load/checkpoint/tower_kind.h"
#include "load/repairs.h"
#include "load/sampling_report.h"

namespace minnow::load {
namespace {

namespace fs = std::filesystem;

// It reads the files at once, since they may be gone by the first chat, and parses when called.
auto chat_format_reader(const Checkpoint& checkpoint) {
  const TokenizerConfig tokens = read_tokenizer_config(checkpoint.folder, checkpoint.vocabulary);
  const text::NamedTemplates templates = read_templates(checkpoint.folder);
  return [templates, bos = tokens.token_named("bos_token"), eos = tokens.token_named("eos_token"),
          variables = template_variables(tokens, templates.chat + templates.tools),
          folder = checkpoint.folder](const text::Tokenizer& tokenizer) {
    try {
      return make_chat_format({.chat = templates.chat,
                               .tools = templates.tools,
                               .bos_token = bos,
                               .eos_token = eos,
                               .context = &variables},
                              tokenizer, Json::object());
    } catch (const Error& error) {
      throw error.within(folder.string());
    }
  };
}

// With LongRoPE, the default context is as long as the frequencies for short texts allow.
llm::StoredSettings context_settings(const Checkpoint& checkpoint) {
  return {.overrides = {.context = short_context(checkpoint.spec().rotaries)}};
}

// Fills in all but the paths, the tokenizer, the head and the tower.
void add_text_parts(const Checkpoint& checkpoint, const TensorSource& tensors,
                    const llm::Settings& settings, llm::ModelParts& parts) {
  DecoderSpec spec = checkpoint.spec();
  parts.model_type = checkpoint.family.model_type;
  parts.trained_length = trained_length(checkpoint.text_config);
  parts.has_long_frequencies = lengthen_rotaries(spec.rotaries, settings.context);
  parts.decoder = build_decoder(spec, tensors, Host::kMinnow);
  parts.embeddings = tensors.embeddings();
  parts.read_chat_format = chat_format_reader(checkpoint);
  restore_lost_facts(parts, llm::describe(parts.decoder), {}, settings);
}

// Each method opens a Checkpoint of its own, since threads cannot share one. That reads only
// headers.
class CheckpointSource : public Source {
 public:
  explicit CheckpointSource(const fs::path& path) : folder_(checkpoint_folder(path)) {}

  [[nodiscard]] std::vector<fs::path> config_files() const final {
    return checkpoint_files(folder_);
  }
  [[nodiscard]] std::vector<std::string> ignored_keys() const final { return {}; }

  [[nodiscard]] llm::ChatFormat read_chat_format(const text::Tokenizer& tokenizer) const final {
    return chat_format_reader(Checkpoint(folder_))(tokenizer);
  }

 protected:
  [[nodiscard]] const fs::path& folder() const { return folder_; }

 private:
  fs::path folder_;
};

class StoredCheckpoint final : public CheckpointSource {
 public:
  using CheckpointSource::CheckpointSource;

  [[nodiscard]] llm::ModelFiles files() const override {
    return {.folder = folder(),
            .graph = folder(),
            .weights = folder(),
            .tokenizer = folder() / "tokenizer.json"};
  }

  [[nodiscard]] llm::StoredSettings read_settings(const Monitor& /*monitor*/) const override {
    return context_settings(Checkpoint(folder()));
  }

  [[nodiscard]] text::Tokenizer read_tokenizer() const override {
    return Checkpoint(folder()).load_tokenizer();
  }

  [[nodiscard]] llm::ModelParts read_parts(const llm::Settings& settings,
                                           const std::shared_ptr<Backend>& /*backend*/,
                                           const Monitor& monitor) const override {
    Checkpoint checkpoint(folder());
    checkpoint.tie_if_equal(monitor);
    llm::ModelParts parts;
    parts.paths = files();
    std::promise<text::Tokenizer> tokenizer;
    tokenizer.set_value(checkpoint.load_tokenizer());
    parts.tokenizer = tokenizer.get_future();
    add_text_parts(checkpoint, checkpoint, settings, parts);
    const auto is_spare = [](std::string_view name) {
      return name.starts_with(kHeadPrefix) || name.starts_with(kTowerPrefix);
    };
    checkpoint.warn_of_unused(is_spare, monitor);
    return parts;
  }
};

llm::HeadGraph stored_head(const DecoderSpec& spec, const TensorFile& tensors) {
  const std::vector<text::TokenId>& tokens = tensors.notes().head_tokens;
  const Projection output = tensors.projection(kHeadOutput, {std::ssize(tokens), spec.width});
  llm::HeadGraph head{.tokens = tokens,
                      .graph = build_head(spec, tensors, output, Host::kMinnow),
                      .position_axes = spec.position_axes(),
                      .output_matrix = output.weight,
                      .wiring_is_clear = true};
  head.file = output.weight->data.file()->path();
  head.rows = head.graph.values[head.graph.inputs[0].value].shape[0];
  return head;
}

// A tower that cannot be used does not get in the way of text.
void add_stored_tower(const Checkpoint& checkpoint, const TensorFile& tensors,
                      const TowerHost& host, llm::ModelParts& parts) {
  parts.tower_fault = tensors.notes().tower_fault;
  if (!checkpoint.has_tower() || !parts.tower_fault.empty()) return;
  const TowerKind& kind = *checkpoint.family.tower;
  try {
    parts.vision = kind.make_encoder(checkpoint, kind.build(checkpoint, tensors), host);
  } catch (const Error& error) {
    parts.tower_fault = error.what();
  }
}

class QuantisedCheckpoint final : public CheckpointSource {
 public:
  QuantisedCheckpoint(const fs::path& path, QuantisedFiles made)
      : CheckpointSource(path), made_(std::move(made)) {}

  [[nodiscard]] llm::ModelFiles files() const override {
    return {.folder = folder(),
            .graph = folder() / "config.json",
            .weights = made_.tensors,
            .tokenizer = made_.tokenizer};
  }

  [[nodiscard]] llm::StoredSettings read_settings(const Monitor& /*monitor*/) const override {
    const GenerationDefaults asked = read_generation_defaults(folder());
    llm::StoredSettings settings = context_settings(Checkpoint(folder()));
    llm::Sampling& sampling = settings.sampling;
    sampling.repeat_penalty =
        static_cast<float>(std::clamp<double>(asked.repeat_penalty, 1, llm::kMaxPenalty));
    if (asked.samples) {
      sampling.temperature = static_cast<float>(asked.temperature);
      sampling.top_k = static_cast<int>(asked.top_k);
      sampling.top_p = static_cast<float>(asked.top_p);
      sampling.presence_penalty = static_cast<float>(asked.presence_penalty.value_or(0));
    }
    report_sampling(settings, /*states_temperature=*/false);
    return settings;
  }

  [[nodiscard]] text::Tokenizer read_tokenizer() const override {
    return text::Tokenizer::load(made_.tokenizer,
                                 {.template_text = read_templates(folder()).tools});
  }

  [[nodiscard]] llm::ModelParts read_parts(const llm::Settings& settings,
                                           const std::shared_ptr<Backend>& backend,
                                           const Monitor& /*monitor*/) const override {
    llm::ModelParts parts;
    parts.paths = files();
    parts.tokenizer = std::async([self = *this] { return self.read_tokenizer(); });
    const Checkpoint checkpoint(folder());
    parts.files->use([&] {
      const auto tensors = std::make_shared<const TensorFile>(made_.tensors);
      add_text_parts(checkpoint, *tensors, settings, parts);
      add_stored_tower(checkpoint, *tensors, {parts.tokenizer, settings, backend, parts.files},
                       parts);
      if (tensors->notes().head_tokens.empty()) return;
      parts.read_head = [tensors, spec = checkpoint.spec()](const llm::Model& /*trunk*/,
                                                            llm::HeadCheck /*check*/) {
        return std::optional(stored_head(spec, *tensors));
      };
    });
    return parts;
  }

 private:
  QuantisedFiles made_;
};

}  // namespace

std::shared_ptr<const Source> open_checkpoint(const fs::path& path, const Monitor& /*monitor*/) {
  return std::make_shared<StoredCheckpoint>(path);
}

std::shared_ptr<const Source> open_quantised(const fs::path& path, QuantisedFiles files) {
  return std::make_shared<QuantisedCheckpoint>(path, std::move(files));
}

}  // namespace minnow::load
