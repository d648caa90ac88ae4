#include "embed/encoder.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace minnow::embed {
namespace {

int64_t count_tokens(std::span<const Sequence> texts) {
  int64_t tokens = 0;
  for (const Sequence& text : texts) tokens += std::ssize(text.ids);
  return tokens;
}

void append_at_unit_length(std::span<const float> vector, std::vector<float>& out) {
  double squares = 0;
  for (const double value : vector) squares += value * value;
  const double length = squares > 0 ? std::sqrt(squares) : 1;
  for (const double value : vector) out.push_back(static_cast<float>(value / length));
}

}  // namespace

Error other_task_error(std::string_view name, Task task) {
  return {ErrorCode::kInvalidArgument, "{} is {}", name,
          task == Task::kEmbed ? "an embedding model, which `minnow embed` runs"
                               : "a reranker, which `minnow rerank` runs"};
}

Encoder::Encoder(EncoderParts parts, std::shared_ptr<Backend> backend,
                 const NetworkOptions& options)
    : parts_(std::move(parts)),
      backend_(std::move(backend)),
      network_(parts_, *backend_, options) {}

Embeddings Encoder::embed(const EmbedRequest& request, const Monitor& monitor) const {
  if (parts_.task != Task::kEmbed) throw other_task_error("the model", parts_.task);
  const int64_t size = network_.result_size();
  const int64_t dimensions = request.dimensions.value_or(size);
  if (dimensions < 1 || dimensions > size) {
    throw Error(ErrorCode::kInvalidArgument, "dimensions must be from 1 to the model's {}, not {}",
                size, dimensions);
  }
  const Framer framer(parts_.tokenizer, parts_.form, request.options);
  std::vector<Sequence> texts;
  texts.reserve(request.inputs.size());
  for (const Input& input : request.inputs) {
    check_cancel(monitor.cancel);
    const auto* text = std::get_if<std::string>(&input);
    texts.push_back(text != nullptr
                        ? framer.text(*text, texts.size())
                        : framer.ids(std::get<std::vector<TokenId>>(input), texts.size()));
  }
  Embeddings whole{network_.run(texts, monitor), size, count_tokens(texts)};
  if (!request.dimensions && !request.normalize) return whole;
  Embeddings scaled{.dimensions = dimensions, .tokens = whole.tokens};
  for (size_t i = 0; i < whole.count(); ++i) {
    append_at_unit_length(whole[i].first(dimensions), scaled.values);
  }
  return scaled;
}

Ranking Encoder::rerank(const RerankRequest& request, const Monitor& monitor) const {
  if (parts_.task != Task::kRerank) throw other_task_error("the model", parts_.task);
  const int64_t most = request.top_n.value_or(INT64_MAX);
  if (most < 1) throw Error(ErrorCode::kInvalidArgument, "top_n must be at least 1, not {}", most);
  const std::vector<Sequence> pairs = Framer(parts_.tokenizer, parts_.form, request.options)
                                          .pairs(request.query, request.documents);
  Ranking ranking{.tokens = count_tokens(pairs)};
  for (const float score : network_.run(pairs, monitor)) {
    ranking.places.push_back({std::ssize(ranking.places), score});
  }
  std::ranges::sort(ranking.places, {},
                    [](const Ranking::Place& at) { return std::pair(-at.score, at.index); });
  ranking.places.resize(std::min<int64_t>(most, std::ssize(ranking.places)));
  return ranking;
}

}  // namespace minnow::embed
