#include "llm/draft/small_model.h"

#include <algorithm>

#include "llm/forward.h"

namespace minnow::llm {
namespace {

void check_same_tokens(const Model& model, const Model& small) {
  const text::Tokenizer& ours = model.tokenizer();
  const text::Tokenizer& theirs = small.tokenizer();
  const auto refusal = [&](const std::string& difference) {
    return Error(ErrorCode::kInvalidArgument,
                 "{} cannot draft for {}, since its tokenizer differs: {}; choose a smaller model "
                 "of the same family",
                 small.paths().folder.string(), model.paths().folder.string(), difference);
  };
  const int32_t shared = std::min(ours.size(), theirs.size());
  if (shared < std::max(ours.size(), theirs.size()) / 10 * 9) {
    throw refusal(fmt::format("it has {} tokens, not {}", theirs.size(), ours.size()));
  }
  for (TokenId id = 0; id < shared; ++id) {
    if (ours.bytes(id) != theirs.bytes(id) && !ours.is_control(id) && !theirs.is_control(id)) {
      throw refusal(fmt::format("the id {} is another token", id));
    }
  }
}

class ModelSource final : public DraftSource {
 public:
  struct Shared {
    Forward forward;
    double step_cost = 0;
    size_t known_to_both = 0;  // The ids below this.
    std::vector<float> scratch;
  };

  ModelSource(std::shared_ptr<Shared> shared, std::unique_ptr<State> state,
              std::vector<TokenId> text = {})
      : shared_(std::move(shared)), state_(std::move(state)), text_(std::move(text)) {}

  [[nodiscard]] double step_cost() const override { return shared_->step_cost; }

  void commit(const CommittedRows& rows) override {
    place(rows.first, rows.tokens);
    if (std::ssize(text_) - state_->length() > kMaxRowsPutOff) catch_up(0);
  }

  void guess(const DraftRequest& request, GuessSink sink) override {
    const int64_t committed = std::ssize(request.history) - 1;
    rewind(committed);
    place(committed, request.history.last(1));
    catch_up(1);
    // Recurrent state cannot go back over several passes, so its guesses go into a copy.
    std::unique_ptr<State> copy;
    for (Guess next = latest_guess(); sink(next); next = latest_guess()) {
      if (!copy && !shared_->forward.model().can_cut_state()) copy = state_->fork();
      shared_->forward.run({.state = copy ? copy.get() : state_.get(), .tokens = {&next.token, 1}});
    }
    if (state_->length() > committed + 1) state_->rewind(committed + 1);
  }

  [[nodiscard]] std::unique_ptr<DraftSource> fork() override {
    return std::make_unique<ModelSource>(shared_, state_->fork(), text_);
  }

  void rewind(int64_t rows) override {
    if (rows < std::ssize(text_)) text_.resize(rows);
    if (rows < state_->length()) state_->rewind(state_->can_rewind(rows) ? rows : 0);
  }

 private:
  /// Makes `tokens` the text from `first` on, and keeps the work already done on any of them.
  void place(int64_t first, std::span<const TokenId> tokens) {
    for (TokenId token : tokens) {
      if (static_cast<size_t>(token) >= shared_->known_to_both) token = 0;
      if (first == std::ssize(text_) || text_[first] != token) {
        rewind(first);
        text_.push_back(token);
      }
      ++first;
    }
  }

  void catch_up(int64_t logit_rows) {
    const auto chunk = static_cast<size_t>(shared_->forward.model().settings().chunk);
    while (state_->length() < std::ssize(text_)) {
      const auto rest = std::span(text_).subspan(state_->length());
      shared_->forward.run({.state = state_.get(),
                            .tokens = rest.first(std::min(chunk, rest.size())),
                            .logit_rows = rest.size() <= chunk ? logit_rows : 0});
    }
  }

  [[nodiscard]] Guess latest_guess() const {
    return likeliest(shared_->forward.logits().first(shared_->known_to_both), shared_->scratch);
  }

  std::shared_ptr<Shared> shared_;
  std::unique_ptr<State> state_;  // It has taken in a prefix of the text.
  std::vector<TokenId> text_;     // What is committed, and after guess() one token more.
};

}  // namespace

std::unique_ptr<DraftSource> make_model_draft_source(const Model& model,
                                                     std::shared_ptr<const Model> small) {
  check_same_tokens(model, *small);
  const Architecture& ours = model.architecture();
  const Architecture& theirs = small->architecture();
  std::unique_ptr<State> state = small->new_state();
  auto shared = std::make_shared<ModelSource::Shared>(ModelSource::Shared{
      .forward = Forward(std::move(small)),
      .step_cost = share_of_step(theirs.active_bytes, model),
      .known_to_both = static_cast<size_t>(std::min(ours.vocabulary, theirs.vocabulary))});
  return std::make_unique<ModelSource>(std::move(shared), std::move(state));
}

}  // namespace minnow::llm
