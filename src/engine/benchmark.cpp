#include "engine/benchmark.h"

#include <algorithm>
#include <functional>

#include "base/hash.h"
#include "base/stopwatch.h"
#include "llm/draft/head.h"
#include "llm/forward.h"
#include "llm/logit_scan.h"
#include "llm/media.h"

namespace minnow::engine {
namespace {

using llm::TokenId;

constexpr int64_t kWarmUpTokens = 16;
constexpr int kPassesInBlock = 4;

/// One conversation of arbitrary tokens. Each method returns the seconds that it took.
class Workload {
 public:
  Workload(const std::shared_ptr<const llm::Model>& model, const CancelToken* cancel)
      : forward_(model), cancel_(cancel) {}

  double prefill(int64_t count) {
    state_ = forward_.model().new_state();
    const std::vector<TokenId> tokens = arbitrary_tokens(count);
    const Stopwatch watch;
    if (count > 0) choose(forward_.feed(*state_, tokens, cancel_));
    return watch.seconds();
  }

  double decode(int64_t count) {
    const Stopwatch watch;
    for (int64_t i = 0; i < count; ++i) {
      forward_.run({.state = state_.get(), .tokens = {&next_, 1}}, cancel_);
      if (const std::optional<TokenId> best = forward_.best_token()) {
        next_ = *best;
      } else {
        choose(forward_.logits());
      }
    }
    return watch.seconds();
  }

  /// A pass that gives logits for every row, after which all rows but the first are taken back.
  double verify(int64_t rows) {
    const std::vector<TokenId> tokens = arbitrary_tokens(rows);
    const int64_t kept = state_->length() + 1;
    forward_.run(
        {.state = state_.get(), .tokens = tokens, .logit_rows = rows, .tentative_rows = rows - 1},
        cancel_);
    if (rows > 1) state_->rewind(kept);
    return forward_.seconds();
  }

  /// The ops' times since the last call, slowest first.
  std::vector<StepTiming> profile(bool on) {
    std::vector<StepTiming> timings = forward_.profile(on);
    std::ranges::sort(timings, std::greater(), &StepTiming::seconds);
    return timings;
  }

 private:
  [[nodiscard]] std::vector<TokenId> arbitrary_tokens(int64_t count) const {
    const auto known = static_cast<uint64_t>(forward_.model().architecture().vocabulary);
    std::vector<TokenId> tokens(count);
    for (int64_t i = 0; i < count; ++i) tokens[i] = static_cast<TokenId>(hash_number(i) % known);
    return tokens;
  }

  void choose(std::span<const float> logits) { next_ = static_cast<TokenId>(llm::arg_max(logits)); }

  llm::Forward forward_;
  const CancelToken* cancel_;
  std::unique_ptr<State> state_;
  TokenId next_ = 0;
};

/// Blocks of each kind of pass alternate, so that a busy machine slows both alike. The first pass
/// of a block is not counted, since it may finish work that the other kind put off.
double verify_cost(Workload& workload, int rows, int repeat) {
  std::vector<double> single;
  std::vector<double> several;
  const auto time_block = [&](int64_t count, std::vector<double>& seconds) {
    workload.verify(count);
    for (int i = 1; i < kPassesInBlock; ++i) seconds.push_back(workload.verify(count));
  };
  for (int round = 0; round < repeat; ++round) {
    time_block(1, single);
    time_block(rows, several);
  }
  return median(several) / median(single);
}

/// The head follows a decode step each time, as in use, so its weights are not left in a cache.
double time_head(Workload& workload, llm::Head& head, int repeat) {
  const std::vector<float> values(head.trunk().architecture().width, 1);
  const llm::Position position{};
  const std::unique_ptr<State> state = head.new_state();
  std::vector<double> steps;
  std::vector<double> guesses;
  for (int64_t i = 0; i < int64_t{repeat} * kPassesInBlock; ++i) {
    steps.push_back(workload.verify(1));
    const Stopwatch watch;
    head.predict(*state, {values, values, {&position, 1}});
    guesses.push_back(watch.seconds());
  }
  return median(guesses) / median(steps);
}

std::optional<double> head_cost(Workload& workload, const std::shared_ptr<const llm::Model>& model,
                                int repeat, const Monitor& monitor) try {
  auto graph = model->read_head(llm::HeadCheck::kShapesOnly);
  if (!graph) return std::nullopt;
  llm::Head head(model, std::move(*graph), monitor);
  return time_head(workload, head, repeat);
} catch (const Error& error) {
  if (error.code() == ErrorCode::kCancelled) throw;
  monitor.warn(fmt::format("the MTP head is not timed: {}", error.what()));
  return std::nullopt;
}

/// Each picture differs, since embeddings are cached by content. The first loads the encoder.
double image_seconds(const llm::Model& model, int side, int repeat, const Monitor& monitor) {
  image::Image picture = image::make_image(side, side);
  std::vector<double> seconds;
  for (int round = 0; round <= repeat; ++round) {
    for (size_t i = 0; i < picture.pixels.size(); ++i) {
      picture.pixels[i] = static_cast<uint8_t>(hash_number(i, round));
    }
    const Stopwatch watch;
    (void)model.vision().encode(picture, monitor);
    if (round > 0) seconds.push_back(watch.seconds());
  }
  return median(seconds);
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

BenchmarkResult benchmark(const std::shared_ptr<const llm::Model>& model,
                          const BenchmarkOptions& options, const Monitor& monitor) {
  const int64_t prompt = options.prompt_tokens;
  const int64_t steps = options.decode_tokens;
  if (prompt + steps > model->context()) {
    throw Error(ErrorCode::kContextFull,
                "{} tokens of prompt and {} of reply do not fit the context of {}", prompt, steps,
                model->context());
  }
  BenchmarkResult result;
  if (options.image_side > 0) {
    result.image_seconds = image_seconds(*model, options.image_side, options.repeat, monitor);
  }
  Workload workload(model, monitor.cancel);
  workload.prefill(std::min(prompt, kWarmUpTokens));
  workload.decode(1);
  for (int round = 0; round < options.repeat; ++round) {
    monitor.report({"Measuring", round, options.repeat});
    const double prefill_seconds = workload.prefill(prompt);
    const double decode_seconds = workload.decode(steps);
    if (prompt > 0) result.prefill_rates.push_back(static_cast<double>(prompt) / prefill_seconds);
    if (steps > 0) result.decode_rates.push_back(static_cast<double>(steps) / decode_seconds);
  }
  monitor.report({"Measuring", options.repeat, options.repeat});
  if (options.verify_rows > 0) {
    result.verify_cost = verify_cost(workload, options.verify_rows, options.repeat);
  }
  if (options.head) result.head_cost = head_cost(workload, model, options.repeat, monitor);
  if (options.profile) {
    workload.profile(true);
    workload.prefill(prompt);
    result.prefill_profile = workload.profile(true);
    workload.decode(steps);
    result.decode_profile = workload.profile(false);
  }
  return result;
}

}  // namespace minnow::engine
