#include "llm/forward.h"

#include <algorithm>
#include <cmath>

#include "base/file_watch.h"
#include "base/finite.h"
#include "base/stopwatch.h"

namespace minnow::llm {

Forward::Forward(std::shared_ptr<const Model> model)
    : model_(std::move(model)), runner_(model_->executable().new_runner()) {
  const Graph& graph = model_->executable().program().graph;
  logits_output_ = graph.find_output(kLogitsOutput);
  hidden_output_ = graph.find_output(kHiddenOutput);
  best_token_output_ = graph.find_output(kBestTokenOutput);
  best_logit_output_ = graph.find_output(kBestLogitOutput);
  ports_ = {.embeddings = graph.find_input(kEmbeddingsInput),
            .positions = graph.find_input(kPositionsInput),
            .deepstack = graph.find_input(kDeepstackInput),
            .layer_embeddings = graph.find_input(kLayerEmbeddingsInput),
            .kept_rows = graph.find_input(kKeptRows),
            .logit_rows = graph.find_input(kLogitRows)};
  inputs_.resize(graph.inputs.size());
  if (ports_.deepstack >= 0) {
    deepstack_layers_ = graph.values[graph.inputs[ports_.deepstack].value].shape[0].constant();
  }
  // An input with no elements still needs an address.
  kept_rows_.reserve(1);
  logit_rows_.reserve(1);
}

void Forward::run(std::span<const PassSegment> segments, const CancelToken* cancel) {
  const Stopwatch clock;
  model_->files().use([&] { run_unwatched(segments, cancel); });
  seconds_ = clock.seconds();
}

void Forward::run_unwatched(std::span<const PassSegment> segments, const CancelToken* cancel) {
  MINNOW_ASSERT(segments.size() == 1 || (!segments.empty() && model_->facts().batches));
  int64_t rows = 0;
  for (const PassSegment& segment : segments) {
    check(segment);
    rows += std::ssize(segment.tokens);
  }
  size_inputs(rows);
  int64_t first_row = 0;
  for (const PassSegment& segment : segments) {
    pick_rows(segment, first_row);
    fill_embeddings(segment, first_row);
    fill_layer_embeddings(segment, first_row);
    fill_deepstack(segment, first_row, rows);
    fill_positions(segment, first_row, rows);
    first_row += std::ssize(segment.tokens);
  }
  bind(rows);
  runner_->run({.symbols = symbols_, .inputs = inputs_, .segments = segments_, .cancel = cancel});
}

std::span<const float> Forward::feed(State& state, std::span<const TokenId> tokens,
                                     const CancelToken* cancel) {
  const auto chunk = static_cast<size_t>(model_->settings().chunk);
  for (; tokens.size() > chunk; tokens = tokens.subspan(chunk)) {
    run({.state = &state, .tokens = tokens.first(chunk), .logit_rows = 0}, cancel);
  }
  run({.state = &state, .tokens = tokens}, cancel);
  return logits();
}

std::span<const float> Forward::logits(int segment, int64_t row) const {
  const Place& place = places_.at(segment);
  MINNOW_ASSERT(row >= 0 && row < place.logit_rows);
  const int64_t width = model_->architecture().vocabulary;
  const std::span<const float> values =
      runner_->floats(logits_output_).subspan((place.first_logit + row) * width, width);
  if (!all_finite(values)) {
    const bool exact = model_->settings().precision == Precision::kHigh;
    throw Error(ErrorCode::kNumeric, "{}: the model gave logits that are not finite; {}",
                model_->paths().weights.string(),
                exact ? "its weights may be damaged"
                      : "try --precision high, or else its weights may be damaged");
  }
  return values;
}

std::optional<TokenId> Forward::best_token(int segment, int64_t row) const {
  if (best_token_output_ < 0) return std::nullopt;
  const Place& place = places_.at(segment);
  MINNOW_ASSERT(row >= 0 && row < place.logit_rows);
  const int64_t at = place.first_logit + row;
  if (!std::isfinite(runner_->floats(best_logit_output_)[at])) return std::nullopt;
  return runner_->ints(best_token_output_)[at];
}

std::span<const float> Forward::hidden(int segment) const {
  const Place& place = places_.at(segment);
  if (place.hidden_rows == 0) return {};
  const int64_t width = model_->architecture().hidden_width;
  return runner_->floats(hidden_output_)
      .subspan(place.first_hidden * width, place.hidden_rows * width);
}

std::span<const float> Forward::embeddings(int segment) const {
  const Place& place = places_.at(segment);
  const int64_t width = model_->architecture().width;
  return std::span(embeddings_).subspan(place.first_row * width, place.rows * width);
}

void Forward::check(const PassSegment& segment) const {
  const int64_t rows = std::ssize(segment.tokens);
  MINNOW_ASSERT(segment.state != nullptr && segment.tentative_rows < rows);
  MINNOW_ASSERT(segment.logit_rows <= rows && segment.hidden_rows <= rows);
  MINNOW_ASSERT(segment.hidden_rows == 0 || hidden_output_ >= 0);
  MINNOW_ASSERT(segment.positions.empty() || std::ssize(segment.positions) == rows);
  model_->check_tokens(segment.tokens);
}

void Forward::size_inputs(int64_t rows) {
  const Architecture& architecture = model_->architecture();
  const Matrix* layer_table = model_->layer_embeddings();
  embeddings_.resize(rows * architecture.width);
  layer_embeddings_.resize(layer_table != nullptr ? rows * layer_table->columns : 0);
  deepstack_.assign(deepstack_layers_ * rows * architecture.width, 0);
  positions_.resize(rows * architecture.position_axes);
  places_.clear();
  segments_.clear();
  kept_rows_.clear();
  logit_rows_.clear();
}

void Forward::pick_rows(const PassSegment& segment, int64_t first_row) {
  const int64_t rows = std::ssize(segment.tokens);
  for (int64_t row = rows - std::max(segment.logit_rows, segment.hidden_rows); row < rows; ++row) {
    kept_rows_.push_back(static_cast<int32_t>(first_row + row));
  }
  const int64_t kept = std::ssize(kept_rows_);
  places_.push_back({.first_row = first_row,
                     .rows = rows,
                     .first_hidden = kept - segment.hidden_rows,
                     .hidden_rows = segment.hidden_rows,
                     .first_logit = std::ssize(logit_rows_),
                     .logit_rows = segment.logit_rows});
  for (int64_t row = kept - segment.logit_rows; row < kept; ++row) {
    logit_rows_.push_back(static_cast<int32_t>(row));
  }
  segments_.push_back({segment.state, rows, segment.tentative_rows, segment.mutual_rows});
}

void Forward::fill_embeddings(const PassSegment& segment, int64_t first_row) {
  const int64_t width = model_->architecture().width;
  const std::span<float> out =
      std::span(embeddings_).subspan(first_row * width, segment.tokens.size() * width);
  int64_t row = 0;
  const auto look_up_until = [&](int64_t end) {
    for (; row < end; ++row) {
      model_->embeddings().fetch_row(segment.tokens[row], out.subspan(row * width, width));
    }
  };
  for (const EmbeddedRows& given : segment.embedded) {
    const int64_t count = std::ssize(given.values) / width;
    MINNOW_ASSERT(given.first >= row && count * width == std::ssize(given.values));
    MINNOW_ASSERT(given.first + count <= std::ssize(segment.tokens));
    look_up_until(given.first);
    std::ranges::copy(given.values, out.begin() + row * width);
    row += count;
  }
  look_up_until(std::ssize(segment.tokens));
}

void Forward::fill_layer_embeddings(const PassSegment& segment, int64_t first_row) {
  const Matrix* table = model_->layer_embeddings();
  if (table == nullptr) return;
  const float scale = model_->layer_embedding_scale();
  const int64_t width = model_->architecture().width;
  for (int64_t row = 0; row < std::ssize(segment.tokens); ++row) {
    const std::span<float> out =
        std::span(layer_embeddings_).subspan((first_row + row) * table->columns, table->columns);
    const bool is_given = std::ranges::any_of(segment.embedded, [&](const EmbeddedRows& given) {
      return row >= given.first && row < given.first + std::ssize(given.values) / width;
    });
    // A picture takes row 0, and so do placeholders at the vocabulary's end that this table lacks.
    const TokenId token = segment.tokens[row];
    table->fetch_row(is_given || token >= table->rows ? 0 : token, out);
    for (float& value : out) value *= scale;
  }
}

void Forward::fill_deepstack(const PassSegment& segment, int64_t first_row, int64_t all_rows) {
  const int64_t width = model_->architecture().width;
  for (const EmbeddedRows& given : segment.embedded) {
    for (int64_t layer = 0; layer < deepstack_layers_; ++layer) {
      const size_t begin = layer * given.deepstack_stride;
      if (begin + given.values.size() > given.deepstack.size()) break;
      std::ranges::copy(given.deepstack.subspan(begin, given.values.size()),
                        deepstack_.begin() + (layer * all_rows + first_row + given.first) * width);
    }
  }
}

void Forward::fill_positions(const PassSegment& segment, int64_t first_row, int64_t all_rows) {
  const int64_t past = segment.state->length();
  for (int axis = 0; axis < model_->architecture().position_axes; ++axis) {
    int32_t* out = &positions_[axis * all_rows + first_row];
    for (int64_t row = 0; row < std::ssize(segment.tokens); ++row) {
      out[row] = segment.positions.empty() ? static_cast<int32_t>(past + row)
                                           : segment.positions[row][axis % 3];
    }
  }
}

void Forward::bind(int64_t rows) {
  const Graph& graph = model_->executable().program().graph;
  set_row_counts(graph, {rows, std::ssize(kept_rows_), std::ssize(logit_rows_)}, symbols_);
  const auto give = [&](int port, const void* data) {
    if (port >= 0) inputs_[port] = data;
  };
  give(ports_.embeddings, embeddings_.data());
  give(ports_.positions, positions_.data());
  give(ports_.deepstack, deepstack_.data());
  give(ports_.layer_embeddings, layer_embeddings_.data());
  give(ports_.kept_rows, kept_rows_.data());
  give(ports_.logit_rows, logit_rows_.data());
}

}  // namespace minnow::llm
