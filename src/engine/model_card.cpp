#include "engine/model_card.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <numeric>
#include <system_error>

#include "convert/convert.h"
#include "convert/standalone.h"
#include "diffusion/vision_tower.h"
#include "engine/backends.h"
#include "engine/infill.h"
#include "engine/known_drafters.h"
#include "engine/rendering.h"
#include "load/checkpoint/checkpoint.h"
#include "load/checkpoint/rotary.h"
#include "load/encoder/encoder_source.h"
#include "load/gguf/gguf_source.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

void note_tokenizer(ModelCard& card, const load::Source& source, const text::Tokenizer& tokenizer) {
  card.fills_gaps = can_infill(tokenizer);
  try {
    card.thinks = source.read_chat_format(tokenizer).chat_template.knows_thinking();
  } catch (const Error&) {
    card.thinks = false;  // Chats will be told why; completions still work.
  }
}

int64_t count_parameters(const load::Component& checkpoint) {
  int64_t count = 0;
  for (const auto& [name, tensor] : checkpoint.tensors.all()) {
    count +=
        std::accumulate(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
  }
  return count;
}

ModelCard card_of_parts(const embed::EncoderParts& parts) {
  const fs::path& folder = parts.folder;
  return {.family = parts.model_type,
          .parameters = load::is_checkpoint(folder)
                            ? count_parameters({folder, load::Config::read(folder / "config.json")})
                            : estimate_parameters(folder),
          .width = parts.embeddings->columns,
          .context = parts.form.max_tokens};
}

ModelCard read_checkpoint_card(const fs::path& path, const llm::Overrides& flags) {
  const load::Checkpoint checkpoint(path);
  const int64_t trained =
      load::trained_length(checkpoint.text_config).value_or(llm::kMaxDefaultContext);
  const int64_t asked = flags.context.value_or(0);
  ModelCard card{.family = std::string(checkpoint.family.model_type),
                 .parameters = count_parameters(checkpoint),
                 .width = checkpoint.width,
                 .context = asked > 0 ? asked : std::min(trained, llm::kMaxDefaultContext),
                 .sees_images = checkpoint.has_tower()};
  note_tokenizer(card, *load::open_source(path), checkpoint.load_tokenizer());
  return card;
}

ModelCard read_chat_card(const fs::path& path, const llm::Overrides& flags) {
  // A standalone conversion looks like a checkpoint with no tensors.
  const bool is_converted = convert::is_standalone(path);
  if (!is_converted && load::is_checkpoint(path)) return read_checkpoint_card(path, flags);
  OpenedModel opened{
      .source = is_converted ? convert::open_standalone(path) : load::open_source(path),
      .backend = make_backend("cpu", 1)};
  opened.settings = llm::resolve_settings(opened.source->read_settings({}), flags);
  return make_card(opened, opened.inspect(), nullptr);
}

ModelCard read_encoder_card(const fs::path& path, embed::Task task, const llm::Overrides& flags) {
  ModelCard card =
      card_of_parts(load::read_encoder(path, task, llm::resolve_settings({}, flags), {}));
  if (flags.context > 0) card.context = std::min(card.context, *flags.context);
  return card;
}

int64_t unix_seconds_of(fs::file_time_type time) {
  using std::chrono::duration_cast;
  using std::chrono::milliseconds;
  const auto age = duration_cast<milliseconds>(fs::file_time_type::clock::now() - time);
  const auto then = std::chrono::system_clock::now() - age;
  return duration_cast<std::chrono::seconds>(then.time_since_epoch()).count();
}

}  // namespace

ModelKind kind_of_model(const fs::path& path) {
  if (is_picture_model(path)) {
    if (convert::is_image_checkpoint(path)) convert::check_architecture(path);
    return ModelKind::kImage;
  }
  const std::optional<embed::Task> task = load::encoder_task(path);
  if (load::is_checkpoint(path)) {
    const fs::path folder = load::checkpoint_folder(path);
    task ? load::check_encoder_checkpoint(folder, *task) : convert::check_architecture(folder);
  } else if (load::is_gguf(path)) {
    load::check_gguf_architecture(path);
  }
  if (!task) return ModelKind::kChat;
  return task == embed::Task::kEmbed ? ModelKind::kEmbedding : ModelKind::kReranker;
}

ModelStorage storage_of(const fs::path& path) {
  const bool is_checkpoint = load::is_checkpoint(path) || convert::is_image_checkpoint(path);
  ModelStorage storage{.path = path, .format = is_checkpoint ? "safetensors" : "mnn"};
  const auto count = [&](const fs::path& file) {
    std::error_code error;
    const uintmax_t size = fs::file_size(file, error);
    if (error) return;
    storage.bytes += static_cast<int64_t>(size);
    const fs::file_time_type written = fs::last_write_time(file, error);
    if (!error) storage.modified = std::max(storage.modified, unix_seconds_of(written));
    if (!is_checkpoint && file.extension() == ".gguf") storage.format = "gguf";
  };
  std::error_code error;
  if (!fs::is_directory(path, error) && load::is_gguf(path)) {
    count(path);
    storage.format = "gguf";
    return storage;
  }
  const fs::path folder = fs::is_directory(path, error) ? path : fs::absolute(path).parent_path();
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    count(entry->path());
  }
  return storage;
}

int64_t checkpoint_parameters(const fs::path& path) {
  if (!load::is_checkpoint(path) || convert::is_standalone(path)) return 0;
  try {
    return count_parameters(load::Checkpoint(path));
  } catch (const Error&) {
    return 0;  // Its weights were let go once it was converted.
  }
}

ModelCard read_card(const fs::path& path, ModelKind kind, const llm::Overrides& flags) {
  try {
    if (kind == ModelKind::kChat) return read_chat_card(path, flags);
    if (kind == ModelKind::kEmbedding) return read_encoder_card(path, embed::Task::kEmbed, flags);
    if (kind == ModelKind::kReranker) return read_encoder_card(path, embed::Task::kRerank, flags);
    std::error_code ignored;
    return {.sees_images = fs::exists(path / diffusion::kVisionTowerFile, ignored)};
  } catch (const Error&) {
    return {};
  }
}

ModelCard make_card(const OpenedModel& opened, const llm::ModelFacts& facts,
                    const llm::Model* loaded) {
  ModelCard card{.family = facts.model_type,
                 .backend = std::string(opened.backend->name()),
                 .parameters = facts.architecture.parameters,
                 .weight_bits = facts.architecture.weight_bits,
                 .width = facts.architecture.width,
                 .context = facts.context,
                 .sees_images = facts.sees_images};
  note_tokenizer(card, *opened.source,
                 loaded != nullptr ? loaded->tokenizer() : opened.source->read_tokenizer());
  return card;
}

ModelCard make_card(const embed::Encoder& encoder) {
  ModelCard card = card_of_parts(encoder.parts());
  card.backend = encoder.backend().name();
  if (encoder.parts().task == embed::Task::kEmbed) card.width = encoder.network().result_size();
  return card;
}

}  // namespace minnow::engine
