#include "load/encoder/encoder_source.h"

#include <system_error>
#include <tuple>
#include <utility>

#include "embed/encoder.h"
#include "load/checkpoint/checkpoint.h"
#include "load/encoder/loaders.h"
#include "load/encoder/yes_no.h"
#include "load/gguf/gguf_encoder.h"
#include "load/gguf/gguf_source.h"
#include "load/mnn_bundle/bundle_source.h"
#include "load/mnn_bundle/port_names.h"

namespace minnow::load {
namespace {

namespace fs = std::filesystem;
using embed::Task;

Error chat_model_error(const fs::path& folder, Task task) {
  return {ErrorCode::kInvalidArgument, "{} is a chat model, which cannot {}", folder.string(),
          task == Task::kEmbed
              ? "embed; use an embedding model, such as sentence-transformers/all-MiniLM-L6-v2"
              : "rerank; use a reranker, such as cross-encoder/ms-marco-MiniLM-L6-v2"};
}

Pipeline pipeline_for(const fs::path& folder, Task task) {
  const std::optional<Task> stated = checkpoint_task(folder);
  if (stated && stated != task) throw embed::other_task_error(folder.string(), *stated);
  const Config config = unquantised(Config::read(folder / "config.json"));
  const std::string type = config.text("model_type");
  const bool generates = generates_text(config);
  if (!stated && generates && (task == Task::kEmbed || type != "qwen3")) {
    throw chat_model_error(folder, task);
  }
  if (!is_bert_like(type) && type != "qwen3") {
    throw config.unsupported("model_type",
                             "embedding models and rerankers must be of the type bert, roberta, "
                             "xlm-roberta, camembert or qwen3");
  }
  if (!stated && !generates) {
    throw config.unsupported("architectures", "it neither generates text nor has a modules.json");
  }
  return read_pipeline(folder, config, task);
}

embed::EncoderParts read_checkpoint_encoder(const fs::path& folder, Task task, FileWatch& files,
                                            const Monitor& monitor) {
  const Pipeline pipeline = pipeline_for(folder, task);
  for (const fs::path& file : pipeline.files) files.note(file);
  return is_bert_like(pipeline.config.text("model_type")) ? read_bert(pipeline, monitor)
                                                          : read_qwen3_encoder(pipeline, monitor);
}

embed::EncoderParts read_bundle_encoder(const fs::path& path, Task task,
                                        const llm::Settings& settings) {
  const Bundle bundle = Bundle::open(path);
  const mnn::ModelFile file(bundle.graph_file(), bundle.weight_file());
  if (file.has_output(kMnnSentenceEmbeddings)) {
    if (task == Task::kEmbed) return read_embedding_bundle(bundle, file);
    throw embed::other_task_error(bundle.folder().string(), Task::kEmbed);
  }
  // Older exporters state no type.
  if (task == Task::kEmbed || bundle.text("model_type").value_or("qwen3") != "qwen3" ||
      bundle.flag("is_visual").value_or(false)) {
    throw chat_model_error(bundle.folder(), task);
  }
  llm::ModelParts chat = BundleSource(bundle).read_parts(settings, nullptr, {});
  if (!knows_yes_no_prompt(chat.tokenizer.get())) throw chat_model_error(bundle.folder(), task);
  const int64_t length = chat.trained_length.value_or(kUsualRotaryLength);
  embed::EncoderParts parts{.files = chat.files,
                            .model_type = chat.model_type,
                            .tokenizer = chat.tokenizer.get(),
                            .form = {.max_tokens = length},
                            .positions = length,
                            .embeddings = chat.embeddings};
  judge_by_yes_or_no(parts, std::move(chat.decoder), UnaryFn::kSigmoid);
  return parts;
}

embed::EncoderParts read_encoder_of(const GgufModel& model, Task task) {
  const std::optional<Task> stated = model.encoder_task();
  if (stated && stated != task) throw embed::other_task_error(model.file.path().string(), *stated);
  if (!stated && (task == Task::kEmbed || model.architecture != "qwen3")) {
    throw chat_model_error(model.file.path(), task);
  }
  return read_gguf_encoder(model, task);
}

}  // namespace

std::optional<Task> checkpoint_task(const fs::path& folder) {
  const Config config = Config::read_if_present(folder / "config.json");
  std::error_code error;
  const bool has_modules = fs::exists(folder / "modules.json", error);
  if (!has_modules && !is_bert_like(config.text("model_type", ""))) return std::nullopt;
  const Config general = Config::read_if_present(folder / "config_sentence_transformers.json");
  const bool reranks = has_modules ? general.text("model_type", "") == "CrossEncoder"
                                   : has_architecture(config, "ForSequenceClassification");
  return reranks ? Task::kRerank : Task::kEmbed;
}

std::optional<Task> encoder_task(const fs::path& path) {
  if (is_checkpoint(path)) return checkpoint_task(checkpoint_folder(path));
  if (is_gguf(path)) return gguf_task(path);
  try {
    const Bundle bundle = Bundle::open(path);
    const mnn::ModelFile file(bundle.graph_file(), bundle.weight_file());
    return file.has_output(kMnnSentenceEmbeddings) ? std::optional(Task::kEmbed) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // Opening it as a chat model will say what is wrong.
  }
}

void check_encoder_checkpoint(const fs::path& folder, Task task) {
  std::ignore = pipeline_for(folder, task);
}

embed::EncoderParts read_encoder(const fs::path& path, Task task, const llm::Settings& settings,
                                 const Monitor& monitor) {
  const auto files = std::make_shared<FileWatch>();
  const bool from_checkpoint = is_checkpoint(path);
  const bool from_gguf = is_gguf(path);
  embed::EncoderParts parts = files->use([&] {
    if (from_gguf) return read_encoder_of(GgufModel(gguf_file_at(path)), task);
    return from_checkpoint ? read_checkpoint_encoder(checkpoint_folder(path), task, *files, monitor)
                           : read_bundle_encoder(path, task, settings);
  });
  if (!parts.files) parts.files = files;  // A chat model's parts come with a watch of their own.
  if (!from_checkpoint && !from_gguf) {
    const BundleSource source(Bundle::open(path));
    for (const fs::path& file : source.config_files()) parts.files->note(file);
    parts.files->note(source.files().tokenizer);
  }
  parts.folder = checkpoint_folder(path);
  parts.task = task;
  if (parts.tokenizer.size() > parts.embeddings->rows) {
    throw Error(ErrorCode::kBadModel,
                "{}: the tokenizer has {} tokens, but the model has embeddings for only {}",
                parts.folder.string(), parts.tokenizer.size(), parts.embeddings->rows);
  }
  return parts;
}

}  // namespace minnow::load
