#include "convert/evaluate.h"

#include <algorithm>
#include <cmath>

#include "kernels/table.h"
#include "kernels/vector.h"
#include "llm/forward.h"

namespace minnow::convert {
namespace {

using text::TokenId;

constexpr int64_t kLogitsPerPass = 1 << 25;  // Bounds memory, whatever the vocabulary.

// One model's predictions over a window of the text, a pass at a time.
class Predictor {
 public:
  explicit Predictor(const std::shared_ptr<const llm::Model>& model)
      : forward_(model), loops_(kernels::choose(kernels::vector_table(), default_isa())) {}

  void restart() { state_ = forward_.model().new_state(); }

  void feed(std::span<const TokenId> tokens, const CancelToken* cancel) {
    forward_.run({.state = state_.get(), .tokens = tokens, .logit_rows = std::ssize(tokens)},
                 cancel);
  }

  // Takes a row of the latest pass, and adds the cost of `next` to the total.
  void score(int64_t row, TokenId next) {
    logits_ = forward_.logits(0, row);
    shares_.resize(logits_.size());
    loops_.softmax(logits_.data(), shares_.data(), std::ssize(logits_));
    best_ = std::ranges::max_element(logits_) - logits_.begin();
    log_total_ = logits_[best_] - std::log(static_cast<double>(shares_[best_]));
    cost_ += log_total_ - logits_[next];
  }

  [[nodiscard]] int64_t best() const { return best_; }
  [[nodiscard]] double perplexity(int64_t tokens) const {
    return std::exp(cost_ / static_cast<double>(tokens));
  }

  // KL(this || other) for the rows last scored.
  [[nodiscard]] double divergence_of(const Predictor& other) const {
    const double shift = other.log_total_ - log_total_;
    double sum = 0;
    for (size_t i = 0; i < shares_.size(); ++i) {
      sum += shares_[i] * (static_cast<double>(logits_[i]) - other.logits_[i] + shift);
    }
    return std::max(sum, 0.0);
  }

 private:
  llm::Forward forward_;
  const kernels::VectorKernels& loops_;
  std::unique_ptr<State> state_;
  std::span<const float> logits_;
  std::vector<float> shares_;
  int64_t best_ = 0;
  double log_total_ = 0;
  double cost_ = 0;
};

class Scorer {
 public:
  Scorer(const std::shared_ptr<const llm::Model>& model,
         const std::shared_ptr<const llm::Model>& reference, int64_t total, const Monitor& monitor)
      : monitor_(monitor),
        total_(total),
        pass_rows_(std::clamp<int64_t>(kLogitsPerPass / model->architecture().vocabulary, 1,
                                       model->settings().chunk)) {
    predictors_.reserve(2);
    predictors_.emplace_back(model);
    if (reference) predictors_.emplace_back(reference);
  }

  // Scores the tokens from `first` on.
  void add_window(std::span<const TokenId> window, int64_t first) {
    for (Predictor& predictor : predictors_) predictor.restart();
    const int64_t rows = std::ssize(window) - 1;
    for (int64_t start = 0; start < rows; start += pass_rows_) {
      monitor_.report({"Evaluating", tokens_, total_});
      const int64_t count = std::min(pass_rows_, rows - start);
      for (Predictor& predictor : predictors_) {
        predictor.feed(window.subspan(start, count), monitor_.cancel);
      }
      for (int64_t row = 0; row < count; ++row) {
        if (start + row + 1 >= first) add_row(row, window[start + row + 1]);
      }
    }
  }

  [[nodiscard]] Evaluation finish() const {
    monitor_.report({"Evaluating", total_, total_});
    Evaluation result{predictors_[0].perplexity(tokens_), tokens_};
    const auto count = static_cast<double>(tokens_);
    if (predictors_.size() > 1) {
      result.against = {divergence_ / count, agreed_ / count, predictors_[1].perplexity(tokens_)};
    }
    return result;
  }

 private:
  void add_row(int64_t row, TokenId next) {
    ++tokens_;
    for (Predictor& predictor : predictors_) predictor.score(row, next);
    if (predictors_.size() == 1) return;
    divergence_ += predictors_[1].divergence_of(predictors_[0]);
    agreed_ += predictors_[1].best() == predictors_[0].best() ? 1 : 0;
  }

  const Monitor& monitor_;
  int64_t total_;
  int64_t pass_rows_;
  std::vector<Predictor> predictors_;  // The model, then any reference.
  int64_t tokens_ = 0;
  double divergence_ = 0;
  double agreed_ = 0;
};

void require_same_vocabulary(const llm::Model& model, const llm::Model& reference,
                             std::span<const TokenId> ids) {
  const int64_t ours = model.architecture().vocabulary;
  const int64_t theirs = reference.architecture().vocabulary;
  if (ours != theirs) {
    throw Error(ErrorCode::kInvalidArgument,
                "the models cannot be compared: their vocabularies have {} and {} tokens", ours,
                theirs);
  }
  for (const TokenId id : ids) {
    if (model.tokenizer().bytes(id) != reference.tokenizer().bytes(id)) {
      throw Error(ErrorCode::kInvalidArgument,
                  "the models cannot be compared: their vocabularies differ at token {}", id);
    }
  }
}

}  // namespace

Evaluation evaluate(const std::shared_ptr<const llm::Model>& model,
                    const std::shared_ptr<const llm::Model>& reference, std::string_view text,
                    const EvalOptions& options) {
  const std::span<const TokenId> prefix = model->tokenizer().prefix_ids();
  // With no BOS, a window starts with the last token of the one before, which is not scored again.
  const int64_t overlap = prefix.empty() ? 1 : 0;
  const int64_t lead = std::ssize(prefix) + overlap;
  const int64_t context = std::min(model->context(), (reference ? reference : model)->context());
  const int64_t window = std::min(options.window, context - lead + 1);
  if (window < 1 || options.max_tokens < 0) {
    throw Error(ErrorCode::kInvalidArgument, "a window must hold a token, and a limit be positive");
  }
  const std::vector<TokenId> ids = model->tokenizer().encode(text);
  int64_t total = std::ssize(ids) - overlap;
  if (total < 1) {
    throw Error(ErrorCode::kInvalidArgument, "the text has {} tokens, too few to score",
                ids.size());
  }
  if (options.max_tokens > 0) total = std::min(total, options.max_tokens);
  if (reference) require_same_vocabulary(*model, *reference, ids);

  Scorer scorer(model, reference, total, options.monitor);
  for (int64_t start = 0; start < total; start += window) {
    std::vector<TokenId> tokens(prefix.begin(), prefix.end());
    tokens.insert(tokens.end(), ids.begin() + start,
                  ids.begin() + overlap + std::min(total, start + window));
    scorer.add_window(tokens, lead);
  }
  return scorer.finish();
}

}  // namespace minnow::convert
