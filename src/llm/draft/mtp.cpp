#include "llm/draft/mtp.h"

#include <algorithm>
#include <iterator>

#include "llm/draft/foresight.h"
#include "llm/draft/head.h"
#include "llm/draft/head_wiring.h"

namespace minnow::llm {
namespace {

// A head that is right a quarter of the time would miss so many once in a hundred million.
constexpr int kMissesOfWrongHead = 64;
// Committed rows wait until there is a guess to make, or there are this many: one pass over many
// rows costs little more than a pass over one.
constexpr int64_t kMaxRowsPutOff = 32;

/// The head's row i pairs the trunk's hidden state i with the token i + 1. Its state therefore
/// stays at least one row behind the trunk's, and holds nothing that a later token could change.
class HeadSource final : public DraftSource {
 public:
  struct Shared {
    Head head;
    bool ever_right = false;
    int misses = 0;  // Of tokens that it could have guessed.
    std::vector<float> hidden;
    std::vector<float> embedding;
    std::vector<Position> positions;
  };

  explicit HeadSource(std::shared_ptr<Shared> shared)
      : shared_(std::move(shared)), state_(shared_->head.new_state()) {}

  [[nodiscard]] bool wants_hidden() const override { return true; }
  [[nodiscard]] double step_cost() const override {
    return share_of_step(shared_->head.weight_bytes(), trunk());
  }

  void commit(const CommittedRows& rows) override {
    MINNOW_ASSERT(rows.first == unseen_ + std::ssize(rows_) &&
                  rows.hidden.size() == rows.embeddings.size());
    if (rows.embeddings.empty()) {
      rewind(0);
      unseen_ = rows.first + std::ssize(rows.tokens);
      return;
    }
    const auto following = rows.embeddings.subspan(rows_.empty() ? width() : 0);
    embeddings_.insert(embeddings_.end(), following.begin(), following.end());
    for (size_t i = 0; i < rows.tokens.size(); ++i) {
      const auto hidden = rows.hidden.subspan(i * width(), width());
      rows_.push_back(
          std::make_shared<const Row>(Row{rows.positions[i], {hidden.begin(), hidden.end()}}));
    }
    if (embeddings_.size() < kMaxRowsPutOff * width()) return;
    const int64_t first = state_->length();
    shared_->head.take_in(*state_, waiting_rows());
    settle(first);
    embeddings_.shrink_to_fit();
  }

  void guess(const DraftRequest& request, GuessSink sink) override {
    if (rows_.empty()) return;
    judge(request.history);
    const int64_t first = state_->length();
    const std::span<const float> last = embed(request.history.back());
    embeddings_.insert(embeddings_.end(), last.begin(), last.end());
    Head& head = shared_->head;
    Foresight foresight(request);
    std::optional<Guess> next = foresight.next(head.predict(*state_, waiting_rows()));
    expected_.reset();
    if (next) expected_ = {request.history.size(), next->token};
    for (Position position = request.position; next && sink(*next);) {
      shared_->hidden.assign(head.hidden().begin(), head.hidden().end());
      next = foresight.next(
          head.predict(*state_, {embed(next->token), shared_->hidden, {&position, 1}}));
      for (int32_t& coordinate : position) ++coordinate;
    }
    state_->rewind(std::ssize(rows_) - 1);
    settle(first);
  }

  [[nodiscard]] std::unique_ptr<DraftSource> fork() override {
    auto copy = std::make_unique<HeadSource>(shared_);
    copy->state_ = state_->fork();
    copy->unseen_ = unseen_;
    copy->rows_ = rows_;
    copy->embeddings_ = embeddings_;
    return copy;
  }

  void rewind(int64_t rows) override {
    unseen_ = std::min(unseen_, rows);
    rows_.resize(rows - unseen_);
    const int64_t paired = std::max<int64_t>(std::ssize(rows_) - 1, 0);
    if (paired < state_->length()) state_->rewind(paired);
    embeddings_.resize((paired - state_->length()) * width());
    expected_.reset();
  }

  void list_memory(std::vector<MemoryBlock>& blocks) const override {
    std::ranges::copy(state_->memory(), std::back_inserter(blocks));
  }

 private:
  struct Row {
    Position position{};
    std::vector<float> hidden;
  };

  [[nodiscard]] const Model& trunk() const { return shared_->head.trunk(); }
  [[nodiscard]] size_t width() const { return trunk().architecture().width; }

  [[nodiscard]] std::span<const float> embed(TokenId token) const {
    shared_->embedding.resize(width());
    trunk().embeddings().fetch_row(token, shared_->embedding);
    return shared_->embedding;
  }

  /// One for each of `embeddings_`.
  [[nodiscard]] HeadRows waiting_rows() const {
    Shared& shared = *shared_;
    shared.hidden.assign(embeddings_.size(), 0);
    shared.positions.assign(embeddings_.size() / width(), {});
    for (size_t i = 0; i < shared.positions.size(); ++i) {
      const Row* row = rows_[state_->length() + i].get();
      if (row == nullptr) continue;
      shared.positions[i] = row->position;
      std::ranges::copy(row->hidden, &shared.hidden[i * width()]);
    }
    return {embeddings_, shared.hidden, shared.positions};
  }

  /// After the state has taken in the rows from `first` on. Their hidden states are needed again
  /// only to go back to them, which a recurrent trunk never does.
  void settle(int64_t first) {
    embeddings_.clear();
    if (trunk().can_cut_state()) return;
    std::fill(rows_.begin() + first, rows_.end() - 1, nullptr);
  }

  void judge(std::span<const TokenId> history) {
    Shared& shared = *shared_;
    if (expected_ && expected_->first < history.size() && !shared.ever_right) {
      const TokenId real = history[expected_->first];
      shared.ever_right = real == expected_->second;
      if (shared.head.can_guess(real)) ++shared.misses;
    }
    if (shared.ever_right || shared.misses < kMissesOfWrongHead) return;
    throw Error(ErrorCode::kBadModel,
                "{}: none of its first {} guesses was right, so it does not fit this model",
                shared.head.file().string(), kMissesOfWrongHead);
  }

  std::shared_ptr<Shared> shared_;
  std::unique_ptr<State> state_;
  int64_t unseen_ = 0;  // The first rows, which came with no hidden states. The head goes without.
  std::vector<std::shared_ptr<const Row>> rows_;  // One for each committed row after those.
  std::vector<float> embeddings_;  // Of the tokens that follow the rows not yet in the state.
  std::optional<std::pair<size_t, TokenId>> expected_;  // The latest first guess, after its place.
};

}  // namespace

std::unique_ptr<DraftSource> make_head_draft_source(const std::shared_ptr<const Model>& model,
                                                    HeadGraph graph, const Monitor& monitor) {
  Head head(model, std::move(graph), monitor);
  if (!head.wiring_is_clear()) settle_wiring(model, head, monitor.cancel);
  return std::make_unique<HeadSource>(
      std::make_shared<HeadSource::Shared>(HeadSource::Shared{.head = std::move(head)}));
}

}  // namespace minnow::llm
