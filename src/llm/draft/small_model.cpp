#include "llm/draft/small_model.h"

#include <algorithm>
#include <iterator>

#include "llm/draft/foresight.h"
#include "llm/forward.h"

namespace minnow::llm {
namespace {

// When it is behind by more than a window, it starts again on one: the text's opening, where
// attention expects to find its first tokens, and then the end. Of 5,000 tokens it reads 0 to 15
// and 4,856 to 4,999, as its rows 0 to 159. What the reply copies from between is left to lookup.
constexpr int64_t kWindowRows = 160;
constexpr int64_t kOpeningRows = 16;
// What reading a row costs, as a share of a guess.
constexpr double kReadingShare = 0.4;
// A model of under half the size spreads its probability wider than the model that it drafts for.
constexpr float kSmallModelSharpness = 1.25F;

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
    float sharpness = 1;
    size_t known_to_both = 0;  // The ids below this.
    std::vector<TokenId> unread;
  };

  explicit ModelSource(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  [[nodiscard]] double step_cost() const override { return shared_->step_cost; }
  [[nodiscard]] double arrears() const override {
    const int64_t rows = must_start_again() ? kWindowRows : size() - read();
    return static_cast<double>(rows) * kReadingShare * step_cost();
  }

  void commit(const CommittedRows& rows) override { place(rows.first, rows.tokens); }

  void guess(const DraftRequest& request, GuessSink sink) override {
    const int64_t committed = std::ssize(request.history) - 1;
    rewind(committed);
    place(committed, request.history.last(1));
    catch_up();
    Forward& forward = shared_->forward;
    Foresight foresight(request, shared_->sharpness);
    std::unique_ptr<State> copy;
    while (const auto next = foresight.next(forward.logits().first(shared_->known_to_both))) {
      if (!sink(*next)) break;
      // The rows of guesses stay, since most will be committed. Recurrent state cannot go back over
      // several passes, so its guesses go into a copy.
      if (forward.model().architecture().recurrent_layers == 0) {
        text_.push_back(next->token);
      } else if (!copy) {
        copy = state_->fork();
      }
      forward.run({.state = copy ? copy.get() : state_.get(), .tokens = {&next->token, 1}});
    }
  }

  [[nodiscard]] std::unique_ptr<DraftSource> fork() override {
    auto copy = std::make_unique<ModelSource>(shared_);
    copy->text_ = text_;
    copy->state_ = state_ ? state_->fork() : nullptr;
    copy->skipped_ = skipped_;
    return copy;
  }

  void rewind(int64_t rows) override {
    if (rows < size()) text_.resize(rows);
    if (rows >= read()) return;
    const int64_t kept = rows - skipped_;
    if ((skipped_ == 0 || kept >= kWindowRows / 2) && state_->can_rewind(kept)) {
      state_->rewind(kept);
    } else {
      state_.reset();
      skipped_ = 0;
    }
  }

  void list_memory(std::vector<MemoryBlock>& blocks) const override {
    if (state_) std::ranges::copy(state_->memory(), std::back_inserter(blocks));
  }

 private:
  [[nodiscard]] int64_t size() const { return std::ssize(text_); }
  /// How far into the text the state has got.
  [[nodiscard]] int64_t read() const { return state_ ? state_->length() + skipped_ : 0; }
  [[nodiscard]] bool must_start_again() const {
    return size() - read() > kWindowRows || size() - skipped_ > kMaxSmallModelRows;
  }

  /// Makes `tokens` the text from `first` on, and keeps the work already done on any of them.
  void place(int64_t first, std::span<const TokenId> tokens) {
    for (TokenId token : tokens) {
      if (static_cast<size_t>(token) >= shared_->known_to_both) token = 0;
      if (first == size() || text_[first] != token) {
        rewind(first);
        text_.push_back(token);
      }
      ++first;
    }
  }

  /// Leaves the logits that follow the text in `forward`. At least one token is unread.
  void catch_up() {
    if (must_start_again()) {
      state_.reset();
      skipped_ = size() - kWindowRows;
    }
    if (!state_) state_ = shared_->forward.model().new_state();
    shared_->unread.clear();
    for (int64_t row = state_->length(); row + skipped_ < size(); ++row) {
      shared_->unread.push_back(text_[row < kOpeningRows ? row : row + skipped_]);
    }
    shared_->forward.feed(*state_, shared_->unread);
  }

  std::shared_ptr<Shared> shared_;
  std::vector<TokenId> text_;     // What is committed, and then any guesses that are not refuted.
  std::unique_ptr<State> state_;  // Null until it has to guess.
  int64_t skipped_ = 0;           // The tokens after the opening that the state has left out.
};

}  // namespace

std::unique_ptr<DraftSource> make_model_draft_source(const Model& model,
                                                     std::shared_ptr<const Model> small) {
  check_same_tokens(model, *small);
  const Architecture& ours = model.architecture();
  const Architecture& theirs = small->architecture();
  return std::make_unique<ModelSource>(std::make_shared<ModelSource::Shared>(ModelSource::Shared{
      .forward = Forward(std::move(small)),
      .step_cost = share_of_step(theirs.active_bytes, model),
      .sharpness = 2 * theirs.parameters < ours.parameters ? kSmallModelSharpness : 1,
      .known_to_both = static_cast<size_t>(std::min(ours.vocabulary, theirs.vocabulary))}));
}

}  // namespace minnow::llm
