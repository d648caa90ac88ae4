#include "engine/encoders.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "convert/quantiser.h"
#include "engine/backends.h"
#include "engine/downloads.h"
#include "engine/rendering.h"
#include "load/checkpoint/checkpoint.h"
#include "load/encoder/encoder_source.h"

namespace minnow::engine {
namespace {

constexpr convert::WeightFormat kEncoderWeights{.bits = 8, .block = 64};
// A narrow model's steps are so short that it takes this many numbers of the stream in one pass to
// keep the threads busy.
constexpr int64_t kStreamPerPass = 1 << 19;

// A cross-encoder scores poor documents within hundredths of each other, so rounding would change
// their order. Such models are small, and are rounded only on request.
bool rounds_weights(const embed::EncoderParts& parts, const llm::Overrides& flags) {
  if (flags.precision) return *flags.precision == "low";
  return parts.task != embed::Task::kRerank || parts.pooling != embed::Pooling::kFirst;
}

void apply_context_flag(const llm::Overrides& flags, embed::EncoderParts& parts) {
  if (!flags.context) return;
  const int64_t wanted = *flags.context;
  int64_t& limit = parts.form.max_tokens;
  // A server's flag is meant for its chat models, and must not stretch a short encoder.
  if (flags.for_many_models) {
    limit = std::min(limit, wanted);
  } else if (wanted <= parts.positions) {
    limit = wanted;
  } else {
    throw Error(ErrorCode::kInvalidArgument,
                "the context is {}, but the model has only {} positions", wanted, parts.positions);
  }
}

}  // namespace

std::optional<embed::Task> encoder_task(const ModelRequest& request, const Monitor& monitor) {
  return load::encoder_task(locate(request, monitor));
}

std::shared_ptr<const embed::Encoder> load_encoder(const ModelRequest& request, embed::Task task,
                                                   const Monitor& monitor) {
  validate_before_download(request.flags);
  const std::filesystem::path path = locate(
      request, monitor, task == embed::Task::kEmbed ? ModelUse::kEmbedding : ModelUse::kReranking);
  if (is_picture_model(path)) throw picture_model_error(request.model);
  const bool is_checkpoint = load::is_checkpoint(path);
  llm::Settings settings = llm::resolve_settings(
      is_checkpoint ? llm::StoredSettings{}
                    : load::open_source(path, monitor)->read_settings(monitor),
      request.flags);
  if (names_download(request.model)) settings.cache_dir = packed_folder_of(path);
  // Weights that are rounded here have no file by which a packed copy could be found or aged.
  if (is_checkpoint) settings.cache_dir.clear();
  auto backend = request.flags.backend
                     ? make_backend(settings.backend, settings.threads)
                     : make_backend_or_cpu(settings.backend, settings.threads, monitor);

  embed::EncoderParts parts = load::read_encoder(path, task, settings, monitor);
  apply_context_flag(request.flags, parts);
  const std::shared_ptr<FileWatch> files = parts.files;
  return files->use([&] {
    LoadOptions loading = llm::load_options_of(settings, monitor);
    if (is_checkpoint && rounds_weights(parts, request.flags)) {
      loading.coarser_inputs = true;
      ThreadPool pool(std::max(backend->threads(), 1));
      const auto round = [&](const Matrix& matrix) {
        return convert::quantise(matrix, kEncoderWeights, nullptr, pool, monitor.cancel);
      };
      embed::quantise_body(parts, round, monitor);
    }
    const int64_t usual_rows = std::max(settings.chunk, kStreamPerPass / parts.embeddings->columns);
    const embed::NetworkOptions options{loading, settings.fuse,
                                        request.flags.chunk.value_or(usual_rows)};
    return std::make_shared<const embed::Encoder>(std::move(parts), backend, options);
  });
}

Json describe(const embed::Encoder& encoder) {
  const embed::EncoderParts& parts = encoder.parts();
  const bool embeds = parts.task == embed::Task::kEmbed;
  return {{"kind", embeds ? "embedding" : "reranker"},
          {"model_type", parts.model_type},
          {"dimensions", embeds ? Json(encoder.network().result_size()) : Json()},
          {"pooling", name_of(parts.pooling)},
          {"max_tokens", parts.form.max_tokens},
          {"prompts", parts.form.prompts},
          {"default_prompt", parts.form.default_prompt},
          {"batches", encoder.network().joins_texts()},
          {"memory_bytes", encoder.network().bytes()},
          {"backend", encoder.backend().name()},
          {"device", encoder.backend().device()},
          {"threads", encoder.backend().threads()}};
}

Json results_json(const embed::Ranking& ranking) {
  Json results = Json::array();
  for (const embed::Ranking::Place& place : ranking.places) {
    results.push_back({{"index", place.index}, {"relevance_score", place.score}});
  }
  return results;
}

std::string vector_json(std::span<const float> vector) {
  return fmt::format("[{}]", fmt::join(vector, ","));
}

}  // namespace minnow::engine
