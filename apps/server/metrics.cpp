#include "server/metrics.h"

#include "engine/engine.h"

namespace minnow::server {
namespace {

using Counters = engine::SchedulerCounters;

struct ModelMetric {
  std::string_view name;
  std::string_view help;
  Counters::Count Counters::* count;
};

constexpr auto kModelMetrics = std::to_array<ModelMetric>({
    {"replies_running", "Replies being made.", &Counters::running},
    {"replies_waiting", "Replies in the queue.", &Counters::waiting},
    {"replies_cancelled_total", "Replies stopped because nobody waited.", &Counters::cancelled},
    {"passes_total", "Passes over the weights.", &Counters::passes},
    {"prefilled_tokens_total", "Prompt tokens that were run.", &Counters::prefilled_tokens},
    {"cached_tokens_total", "Prompt tokens found in the cache.", &Counters::cached_tokens},
    {"generated_tokens_total", "Tokens of finished replies.", &Counters::generated_tokens},
    {"drafted_tokens_total", "Tokens guessed ahead.", &Counters::drafted_tokens},
    {"accepted_tokens_total", "Guesses that were right.", &Counters::accepted_tokens},
    {"prefix_cache_bytes", "Size of the prefix cache.", &Counters::cache_bytes},
});

std::string metric_heading(std::string_view name, std::string_view help) {
  const char* type = name.ends_with("_total")     ? "counter"
                     : name.ends_with("_seconds") ? "histogram"
                                                  : "gauge";
  return fmt::format("# HELP minnow_{0} {1}\n# TYPE minnow_{0} {2}\n", name, help, type);
}

std::string as_label(std::string_view text) {
  std::string label;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') label += '\\';
    label += letter == '\n' ? 'n' : letter;
  }
  return label;
}

template <typename Read>
std::string for_chat_models(engine::Engine& pool, std::string_view name, std::string_view help,
                            const Read& read) {
  std::string text = metric_heading(name, help);
  for (const engine::PooledModel* model : pool.models()) {
    if (model->kind != engine::ModelKind::kChat) continue;
    text +=
        fmt::format("minnow_{}{{model=\"{}\"}} {:d}\n", name, as_label(model->id), read(*model));
  }
  return text;
}

}  // namespace

void Metrics::count_request(std::string_view route, int status) {
  const std::scoped_lock lock(mutex_);
  ++requests_[{std::string(route), status}];
}

void Metrics::time_first_token(double seconds) {
  const std::scoped_lock lock(mutex_);
  ++first_tokens_;
  first_token_seconds_ += seconds;
  for (size_t i = 0; i < kFirstTokenBounds.size(); ++i) {
    if (seconds <= kFirstTokenBounds[i]) ++first_tokens_within_[i];
  }
}

std::string Metrics::report(engine::Engine& pool, int renders) const {
  std::string text =
      for_chat_models(pool, "model_loaded", "Whether the model is in memory.",
                      [](const engine::PooledModel& m) { return m.is_loaded.load(); });
  for (const ModelMetric& metric : kModelMetrics) {
    text += for_chat_models(pool, metric.name, metric.help, [&](const engine::PooledModel& model) {
      return (model.counters.*metric.count).load();
    });
  }
  text += metric_heading("renders", "Requests for pictures, running or waiting.");
  text += fmt::format("minnow_renders {}\n", renders);

  const std::scoped_lock lock(mutex_);
  text += metric_heading("requests_total", "Requests that have ended; 499 if the client left.");
  for (const auto& [key, count] : requests_) {
    text += fmt::format("minnow_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", key.first,
                        key.second, count);
  }
  text += metric_heading("first_token_seconds", "From a request's arrival to its first token.");
  for (size_t i = 0; i < kFirstTokenBounds.size(); ++i) {
    text += fmt::format("minnow_first_token_seconds_bucket{{le=\"{}\"}} {}\n", kFirstTokenBounds[i],
                        first_tokens_within_[i]);
  }
  return text + fmt::format(
                    "minnow_first_token_seconds_bucket{{le=\"+Inf\"}} {0}\n"
                    "minnow_first_token_seconds_sum {1}\nminnow_first_token_seconds_count {0}\n",
                    first_tokens_, first_token_seconds_);
}

}  // namespace minnow::server
