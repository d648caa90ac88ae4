#include "load/gguf/gguf_source.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <future>
#include <numeric>
#include <set>
#include <system_error>
#include <tuple>

#include "base/gguf_names.h"
#include "embed/encoder.h"
#include "llm/vocabulary.h"
#include "load/checkpoint/checkpoint.h"
#include "load/checkpoint/decoder_graph.h"
#include "load/gguf/architectures.h"
#include "load/gguf/gguf_tensors.h"
#include "load/gguf/gguf_tokenizer.h"
#include "load/repairs.h"
#include "load/sampling_report.h"

namespace minnow::load {
namespace {

namespace fs = std::filesystem;

// Merges are learnt commonest first, so a head that drafts only these misses little.
constexpr int64_t kDraftedTokens = 32768;

// The name of each model's first file.
std::set<std::string> models_in(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path name = entry->path().filename();
    if (names_gguf_model(name.string())) names.insert(gguf::first_part(name).string());
  }
  return names;
}

// What the file does not state is llama.cpp's default, which its users know the model by.
void read_sampling(const Config& general, llm::StoredSettings& settings) {
  std::set<std::string> stated;
  const auto read = [&](const char* name, const char* key, double usual, double low, double high) {
    if (general.has(key)) stated.insert(name);
    return std::clamp(general.number(key, usual), low, high);
  };
  llm::Sampling& sampling = settings.sampling;
  sampling.temperature = static_cast<float>(read("temperature", "sampling.temp", 0.8, 0, 10));
  sampling.top_k = static_cast<int>(read("top_k", "sampling.top_k", 40, 0, 1e9));
  sampling.top_p = static_cast<float>(read("top_p", "sampling.top_p", 0.95, 1e-6, 1));
  sampling.min_p = static_cast<float>(read("min_p", "sampling.min_p", 0.05, 0, 1));
  sampling.repeat_penalty =
      static_cast<float>(read("repeat_penalty", "sampling.penalty_repeat", 1, 1, llm::kMaxPenalty));
  report_sampling(settings, /*states_temperature=*/false);
  for (llm::Setting& setting : settings.report) {
    setting.origin = stated.contains(setting.name) ? llm::Origin::kFiles : llm::Origin::kDefault;
  }
}

llm::HeadGraph read_gguf_head(const GgufModel& model, const DecoderSpec& spec) {
  const GgufTensors tensors(model.file, spec);
  const Projection output =
      tensors.output_projection(std::min(tensors.embeddings()->rows, kDraftedTokens));
  llm::HeadGraph head{.file = model.file.path(),
                      .tokens = std::vector<text::TokenId>(output.weight->rows),
                      .graph = build_head(spec, tensors, output, Host::kMinnow),
                      .position_axes = spec.position_axes(),
                      .output_matrix = output.weight,
                      .wiring_is_clear = true};
  std::iota(head.tokens.begin(), head.tokens.end(), 0);
  head.rows = head.graph.values[head.graph.inputs[0].value].shape[0];
  return head;
}

// Each method maps the file afresh, under a watch that survives its being cut short.
class GgufSource final : public Source {
 public:
  explicit GgufSource(fs::path path) : path_(std::move(path)) {}

  [[nodiscard]] llm::ModelFiles files() const override {
    return {.folder = path_, .graph = path_, .weights = path_};
  }
  [[nodiscard]] std::vector<fs::path> config_files() const override { return {}; }
  [[nodiscard]] std::vector<std::string> ignored_keys() const override { return {}; }

  [[nodiscard]] llm::StoredSettings read_settings(const Monitor& /*monitor*/) const override {
    return FileWatch().use([&] {
      const GgufModel model(path_);
      llm::StoredSettings settings;
      if (model.encoder_task()) return settings;
      settings.overrides.context = short_context(describe_decoder(model).spec.rotaries);
      read_sampling(model.all.section("general"), settings);
      return settings;
    });
  }

  [[nodiscard]] text::Tokenizer read_tokenizer() const override {
    return FileWatch().use([&] { return read_gguf_tokenizer(GgufModel(path_)); });
  }

  [[nodiscard]] llm::ChatFormat read_chat_format(const text::Tokenizer& tokenizer) const override {
    return FileWatch().use([&] { return read_gguf_chat_format(GgufModel(path_), tokenizer); });
  }

  [[nodiscard]] llm::ModelParts read_parts(const llm::Settings& settings,
                                           const std::shared_ptr<Backend>& /*backend*/,
                                           const Monitor& /*monitor*/) const override {
    llm::ModelParts parts;
    parts.paths = files();
    parts.files->use([&] { add_parts(std::make_shared<const GgufModel>(path_), settings, parts); });
    return parts;
  }

 private:
  static void add_parts(const std::shared_ptr<const GgufModel>& model,
                        const llm::Settings& settings, llm::ModelParts& parts) {
    if (const auto task = model->encoder_task()) {
      throw embed::other_task_error(model->file.path().string(), *task);
    }
    GgufDecoder decoder = describe_decoder(*model);
    DecoderSpec& spec = decoder.spec;
    const GgufTensors tensors(model->file, spec);
    parts.embeddings = tensors.embeddings();
    parts.tokenizer = std::async([model, vocabulary = parts.embeddings->rows] {
      text::Tokenizer tokenizer = read_gguf_tokenizer(*model);
      llm::check_vocabulary(tokenizer, vocabulary, model->file.path());
      return tokenizer;
    });
    parts.model_type = decoder.model_type;
    parts.trained_length = decoder.trained_length;
    parts.has_long_frequencies = lengthen_rotaries(spec.rotaries, settings.context);
    try {
      parts.decoder = build_decoder(spec, tensors, Host::kMinnow);
    } catch (const Error& error) {
      const std::string path = model->file.path().string();
      throw std::string_view(error.what()).starts_with(path) ? error : error.within(path);
    }
    tensors.refuse_unused();
    parts.read_chat_format = [model](const text::Tokenizer& tokenizer) {
      return read_gguf_chat_format(*model, tokenizer);
    };
    if (decoder.has_head) {
      parts.read_head = [model, spec](const llm::Model& /*trunk*/, llm::HeadCheck /*check*/) {
        return std::optional(read_gguf_head(*model, spec));
      };
    }
    restore_lost_facts(parts, llm::describe(parts.decoder), {}, settings);
  }

  fs::path path_;
};

}  // namespace

bool is_gguf(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) {
    return has_gguf_ending(path.filename().string()) || gguf::has_magic(path);
  }
  const auto has = [&](const char* name) { return fs::exists(path / name, ignored); };
  return !has("llm_config.json") && !has("llm.mnn") && !has("dit.mnn") &&
         !has("model_index.json") && !is_checkpoint(path) && !models_in(path).empty();
}

fs::path gguf_file_at(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return gguf::first_part(path);
  const std::set<std::string> names = models_in(path);
  if (names.size() == 1) return path / *names.begin();
  throw Error(ErrorCode::kInvalidArgument,
              "{}: there are {} GGUF models here; give one of {:.2000}", path.string(),
              names.size(), fmt::format("{}", fmt::join(names, ", ")));
}

std::shared_ptr<const Source> open_gguf(const fs::path& path, const Monitor& /*monitor*/) {
  return std::make_shared<GgufSource>(gguf_file_at(path));
}

void check_gguf_architecture(const fs::path& path) {
  FileWatch().use([&] {
    const GgufModel model(gguf_file_at(path));
    if (model.architecture != "bert") std::ignore = describe_decoder(model);
  });
}

std::optional<embed::Task> gguf_task(const fs::path& path) {
  try {
    return FileWatch().use([&] { return GgufModel(gguf_file_at(path)).encoder_task(); });
  } catch (const Error&) {
    return std::nullopt;  // Opening it as a chat model will say what is wrong.
  }
}

}  // namespace minnow::load
