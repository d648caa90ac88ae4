#include "load/encoder/pipeline.h"

#include <algorithm>
#include <array>
#include <string>
#include <system_error>
#include <utility>

#include "base/json.h"
#include "load/checkpoint/component.h"

namespace minnow::load {
namespace {

namespace fs = std::filesystem;
using embed::Pooling;

// "torch.nn.modules.activation.Tanh" gives "Tanh".
std::string class_of(const std::string& path) { return path.substr(path.rfind('.') + 1); }

// Nothing stands for the identity.
std::optional<UnaryFn> read_activation(const Config& config, std::string_view key,
                                       const char* fallback) {
  const std::string name = class_of(config.text(key, fallback));
  if (name == "Identity") return std::nullopt;
  if (name == "Tanh") return UnaryFn::kTanh;
  if (name == "Sigmoid") return UnaryFn::kSigmoid;
  if (name == "GELU") return UnaryFn::kGeluErf;
  throw config.unsupported(key);
}

// Each release of sentence-transformers has kept it in another place.
std::optional<UnaryFn> read_score_activation(const Config& general, const Config& config) {
  for (const Config& place : {general, config.section("sentence_transformers")}) {
    if (place.has("activation_fn")) return read_activation(place, "activation_fn", "");
  }
  return read_activation(config, "sbert_ce_default_activation_function", "Sigmoid");
}

Pooling read_pooling_mode(const Config& config) {
  constexpr auto kOldKeys = std::to_array<std::pair<Pooling, const char*>>({
      {Pooling::kFirst, "pooling_mode_cls_token"},
      {Pooling::kLast, "pooling_mode_lasttoken"},
      {Pooling::kMean, "pooling_mode_mean_tokens"},
      {Pooling::kMax, "pooling_mode_max_tokens"},
      {Pooling::kRootMean, "pooling_mode_mean_sqrt_len_tokens"},
      {Pooling::kWeightedMean, "pooling_mode_weightedmean_tokens"},
  });
  const std::vector<std::string> names = config.texts("pooling_mode");
  std::vector<Pooling> modes;
  for (const auto& [mode, key] : kOldKeys) {
    if (names.empty() ? config.flag(key, false) : names[0] == name_of(mode)) modes.push_back(mode);
  }
  if (names.empty() && modes.empty()) return Pooling::kMean;
  if (modes.size() == 1 && names.size() <= 1) return modes[0];
  throw config.fault("pooling_mode", "must be one known mode; several together are unsupported");
}

void read_transformer_settings(const Config& config, embed::TextForm& form) {
  for (const char* key : {"query_length", "document_length", "query_expansion"}) {
    if (config.has(key)) throw config.unsupported(key);
  }
  for (const char* key : {"processing_kwargs", "config_args", "tokenizer_args"}) {
    if (config.has(key) && !config.find(key)->empty()) throw config.unsupported(key);
  }
  if (config.has("max_seq_length")) form.max_tokens = config.size("max_seq_length");
  form.lower_case = config.flag("do_lower_case", false);
}

void read_prompts(const Config& general, embed::TextForm& form) {
  const Config prompts = general.section("prompts");
  if (const Json* named = general.find("prompts")) {
    for (const auto& item : named->items()) form.prompts[item.key()] = prompts.text(item.key(), "");
  }
  if (general.has("default_prompt_name")) {
    form.default_prompt = prompts.text(general.text("default_prompt_name"));
  }
}

void add_module(const std::string& type, const std::string& path, Pipeline& pipeline) {
  const fs::path list = pipeline.folder / "modules.json";
  if (fs::path(path).filename().string() != path || path == "..") {
    throw Error(ErrorCode::kBadModel, "{}: '{:.100}' is not a folder beside it", list.string(),
                path);
  }
  // Another package's module is code that comes with the model, whatever it is called.
  const std::string kind = type.starts_with("sentence_transformers.") ? class_of(type) : "";
  const fs::path settings = pipeline.folder / path / "config.json";
  pipeline.files.push_back(settings);
  if (kind == "Transformer" && path.empty() && !pipeline.pooling) return;
  if (kind == "Pooling" && !pipeline.pooling) {
    const Config config = Config::read(settings);
    pipeline.pooling = read_pooling_mode(config);
    pipeline.form.pools_prompt = config.flag("include_prompt", true);
  } else if (kind == "Dense" && pipeline.pooling) {
    pipeline.stages.push_back({pipeline.folder / path});
  } else if (kind == "Normalize" && pipeline.pooling) {
    pipeline.stages.emplace_back();
  } else if (kind == "LogitScore" && pipeline.task == embed::Task::kRerank) {
    const Config config = Config::read(settings);
    pipeline.verdicts = config.integers("true_token_id");
    for (const int64_t id : config.integers("false_token_id")) pipeline.verdicts.push_back(id);
  } else {
    throw Error(ErrorCode::kUnsupported,
                "{}: the module {:.200} at '{:.100}' is unsupported; Minnow runs a Transformer, "
                "then Pooling, then Dense and Normalize",
                list.string(), type, path);
  }
}

void read_modules(Pipeline& pipeline) {
  const fs::path list = pipeline.folder / "modules.json";
  std::error_code error;
  if (!fs::exists(list, error)) return;
  const Json modules = read_json_file(list, ErrorCode::kBadModel);
  const auto is_module = [](const Json& entry) {
    return entry.is_object() && entry.value("type", Json()).is_string() &&
           entry.value("path", Json()).is_string();
  };
  if (!modules.is_array() || !std::all_of(modules.begin(), modules.end(), is_module)) {
    throw Error(ErrorCode::kBadModel, "{}: not a list of modules, each with a type and a path",
                list.string());
  }
  for (const Json& entry : modules) {
    add_module(entry.at("type").get<std::string>(), entry.at("path").get<std::string>(), pipeline);
  }
  if (pipeline.task == embed::Task::kEmbed && !pipeline.pooling) {
    throw Error(ErrorCode::kUnsupported, "{}: there is no Pooling module", list.string());
  }
}

ValueId add_dense(GraphBuilder& builder, ValueId x, const fs::path& folder) {
  const Config config = Config::read(folder / "config.json");
  if (config.flag("use_residual", false)) throw config.unsupported("use_residual");
  if (config.text("module_input_name", "sentence_embedding") != "sentence_embedding") {
    throw config.unsupported("module_input_name");
  }
  const std::optional<UnaryFn> activation = read_activation(config, "activation_function", "Tanh");
  const std::vector<int64_t> shape{config.size("out_features"), builder.extent(x, 1).constant()};
  x = builder.linear(x, Component(folder, config).projection("linear", shape));
  return activation ? builder.unary(*activation, x) : x;
}

ValueId add_unit_length(GraphBuilder& builder, ValueId x) {
  constexpr float kLeastLength = 1e-12F;  // As in torch.nn.functional.normalize.
  const ValueId squares = builder.reduce(ReduceFn::kSum, builder.mul(x, x), 1);
  const ValueId length = builder.binary(BinaryFn::kMax, builder.unary(UnaryFn::kSqrt, squares),
                                        builder.scalar(kLeastLength));
  return builder.binary(BinaryFn::kDiv, x, length);
}

}  // namespace

bool has_architecture(const Config& config, std::string_view ending) {
  return std::ranges::any_of(config.texts("architectures"),
                             [&](const std::string& name) { return name.ends_with(ending); });
}

bool generates_text(const Config& config) {
  return config.texts("architectures").empty() || has_architecture(config, "ForCausalLM") ||
         has_architecture(config, "ForConditionalGeneration");
}

Pipeline read_pipeline(const fs::path& folder, Config config, embed::Task task) {
  Pipeline pipeline{folder, std::move(config), task};
  for (const char* name :
       {"config.json", "modules.json", "sentence_bert_config.json",
        "config_sentence_transformers.json", "tokenizer.json", "tokenizer_config.json"}) {
    pipeline.files.push_back(folder / name);
  }
  const Config general = Config::read_if_present(folder / "config_sentence_transformers.json");
  const std::string kind = general.text("model_type", "SentenceTransformer");
  if (kind != "SentenceTransformer" && kind != "CrossEncoder") {
    throw general.unsupported("model_type");
  }
  read_modules(pipeline);
  read_transformer_settings(Config::read_if_present(folder / "sentence_bert_config.json"),
                            pipeline.form);
  read_prompts(general, pipeline.form);
  if (task == embed::Task::kRerank) {
    pipeline.activation = read_score_activation(general, pipeline.config);
  }
  return pipeline;
}

embed::TextForm form_within(const Pipeline& pipeline, int64_t positions) {
  embed::TextForm form = pipeline.form;
  const auto most = static_cast<double>(positions);
  // A tokenizer with no limit states 1e30.
  const double stated = form.max_tokens > 0
                            ? static_cast<double>(form.max_tokens)
                            : Config::read_if_present(pipeline.folder / "tokenizer_config.json")
                                  .positive("model_max_length", most);
  form.max_tokens = static_cast<int64_t>(std::min(stated, most));
  return form;
}

Graph finish_head(GraphBuilder& builder, ValueId x, const Pipeline& pipeline) {
  for (const Stage& stage : pipeline.stages) {
    x = stage.dense.empty() ? add_unit_length(builder, x) : add_dense(builder, x, stage.dense);
  }
  if (pipeline.task == embed::Task::kRerank && builder.extent(x, 1) != 1) {
    throw Error(ErrorCode::kUnsupported, "{}: it gives {} numbers for a pair, not one score",
                pipeline.folder.string(), builder.extent(x, 1).constant());
  }
  builder.output("result", pipeline.activation ? builder.unary(*pipeline.activation, x) : x);
  return builder.finish();
}

}  // namespace minnow::load
