#include "convert/calibration.h"

#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "base/files.h"
#include "base/json.h"
#include "base/line_ends.h"
#include "convert/calibration_text.h"
#include "llm/decoder.h"
#include "load/checkpoint/decoder_graph.h"
#include "text/chat_template.h"

namespace minnow::convert {
namespace {

using text::TokenId;

constexpr int64_t kSampleTokens = 512;
constexpr int64_t kMaxFileSamples = 16;
constexpr int64_t kMinFileTokens = 2;
constexpr int64_t kMaxFileBytes = 16 << 20;

void add_sample(Samples& samples, std::span<const TokenId> prefix, std::span<const TokenId> ids) {
  std::vector<TokenId> sample(prefix.begin(), prefix.end());
  sample.insert(sample.end(), ids.begin(),
                ids.begin() + std::min<int64_t>(kSampleTokens, std::ssize(ids)));
  if (sample.size() > 1) samples.push_back(std::move(sample));
}

// A template that cannot be rendered here spoils only chats, so it does not stop a conversion.
std::optional<std::string> render(const text::StoredChat& chat,
                                  std::span<const std::string_view> turns) {
  if (chat.chat_template.empty()) return std::nullopt;
  Json messages = Json::array();
  for (const std::string_view turn : turns) {
    messages.push_back({{"role", messages.size() % 2 == 0 ? "user" : "assistant"},
                        {"content", std::string(turn)}});
  }
  try {
    return text::ChatTemplate::from_jinja(chat.chat_template, chat.bos, chat.eos)
        .render(messages, {.add_generation_prompt = false})
        .text;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<int64_t> row_counts(const Samples& samples) {
  std::vector<int64_t> counts;
  counts.reserve(samples.size());
  for (const std::vector<TokenId>& sample : samples) counts.push_back(std::ssize(sample) - 1);
  return counts;
}

// For each row, the embedding of the token `ahead` places after it.
Bytes embed(const load::Checkpoint& checkpoint, const Samples& samples, size_t ahead) {
  const std::shared_ptr<const Matrix> table = checkpoint.embeddings();
  std::vector<float> rows;
  for (const std::vector<TokenId>& sample : samples) {
    for (const TokenId id : std::span(sample).subspan(ahead, sample.size() - 1)) {
      rows.resize(rows.size() + table->columns);
      table->fetch_row(id, std::span(rows).last(table->columns));
    }
  }
  return Bytes(std::move(rows));
}

Bytes positions(const load::Checkpoint& checkpoint, const Samples& samples) {
  std::vector<int32_t> all;
  for (int axis = 0; axis < (checkpoint.spec().position_axes()); ++axis) {
    for (const int64_t rows : row_counts(samples)) {
      all.resize(all.size() + rows);
      std::iota(all.end() - rows, all.end(), 0);
    }
  }
  return Bytes(std::move(all));
}

}  // namespace

Samples built_in_samples(const text::Tokenizer& tokenizer, const text::StoredChat& chat) {
  Samples samples;
  for (const std::string_view document : calibration_documents()) {
    add_sample(samples, tokenizer.prefix_ids(), tokenizer.encode(document));
  }
  for (const CalibrationChat& turns : calibration_chats()) {
    if (const std::optional<std::string> rendered = render(chat, turns)) {
      add_sample(samples, {}, tokenizer.encode(*rendered));
      continue;
    }
    std::string plain;
    for (const std::string_view turn : turns) plain += fmt::format("{}\n\n", turn);
    add_sample(samples, tokenizer.prefix_ids(), tokenizer.encode(plain));
  }
  return samples;
}

Samples samples_from_file(const std::filesystem::path& file, std::string_view encoding,
                          const text::Tokenizer& tokenizer) {
  const std::vector<TokenId> ids =
      tokenizer.encode(with_line_feeds(read_text_file(file, kMaxFileBytes, encoding)));
  if (std::ssize(ids) < kMinFileTokens) {
    throw Error(ErrorCode::kInvalidArgument,
                "{}: {} tokens are too few to calibrate on; a few thousand are best", file.string(),
                ids.size());
  }
  const int64_t runs = ceil_div(std::ssize(ids), kSampleTokens);
  const int64_t taken = std::min(runs, kMaxFileSamples);
  Samples samples;
  for (int64_t i = 0; i < taken; ++i) {
    add_sample(samples, tokenizer.prefix_ids(),
               std::span(ids).subspan(i * runs / taken * kSampleTokens));
  }
  return samples;
}

StagedRun start_decoder_run(const load::Checkpoint& checkpoint, const Samples& samples,
                            std::shared_ptr<Backend> backend, const CancelToken* cancel) {
  std::vector<Bytes> inputs{embed(checkpoint, samples, 0), positions(checkpoint, samples)};
  if (const int64_t planes = checkpoint.spec().deepstack_layers; planes > 0) {
    inputs.emplace_back(std::vector<float>(planes * inputs[0].size() / sizeof(float)));
  }
  return {load::build_decoder(checkpoint.spec(), checkpoint, load::Host::kMinnow),
          std::move(inputs), row_counts(samples), std::move(backend), cancel};
}

StagedRun start_head_run(const load::Checkpoint& checkpoint, const Projection& output,
                         const Samples& samples, StagedRun& decoder,
                         std::shared_ptr<Backend> backend, const CancelToken* cancel) {
  const Graph& graph = decoder.graph();
  const std::span<const float> hidden =
      decoder.floats(graph.outputs[graph.find_output(llm::kHiddenOutput)].value);
  return {load::build_head(checkpoint.spec(), checkpoint, output, load::Host::kMinnow),
          {embed(checkpoint, samples, 1), Bytes(std::vector(hidden.begin(), hidden.end())),
           positions(checkpoint, samples)},
          row_counts(samples),
          std::move(backend),
          cancel};
}

}  // namespace minnow::convert
