#include "llm/draft/lookup.h"

#include <algorithm>

#include "llm/draft/indexed_text.h"
#include "llm/draft/past_replies.h"

namespace minnow::llm {
namespace {

// An edit interrupts a copy, which then resumes close to where it broke off. A match of
// kCopyLength counts as a copy; for kResumeWindow tokens after one, matches within that distance
// of its end count as kResumeBonus tokens longer.
constexpr int64_t kCopyLength = 8;
constexpr int64_t kResumeWindow = 16;
constexpr int64_t kResumeBonus = 3;

// 0.1 for one token, 0.44 for four, 0.78 for sixteen. The governor corrects it as it learns.
float confidence_in(int64_t matched) {
  return (static_cast<float>(matched) - 0.5F) / (static_cast<float>(matched) + 4);
}

class LookupSource final : public DraftSource {
 public:
  [[nodiscard]] double step_cost() const override { return 0; }

  void commit(const CommittedRows& rows) override {
    text_.cut_to(rows.first);
    for (const TokenId token : rows.tokens) text_.append(token);
  }

  void guess(const DraftRequest& request, GuessSink sink) override {
    text_.cut_to(std::ssize(request.history) - 1);
    text_.append(request.history.back());
    const Match match = text_.longest_match(request.history, resumed_copy());
    const PastReplies::Sequel past = past_->sequel(request.scope, request.history, request.limit);
    int64_t ahead = 0;
    if (past.matched > match.length && !past.tokens.empty()) {
      for (const TokenId token : past.tokens) {
        if (!sink({token, confidence_in(past.matched + ahead++)})) break;
      }
      return;
    }
    if (match.length == 0) return;
    // A match that runs into the present goes on as a repetition.
    const auto cycle = text_.tokens().subspan(match.end);
    while (sink({cycle[ahead % std::ssize(cycle)], confidence_in(match.length + ahead)})) ++ahead;
    if (match.length >= kCopyLength) copy_ = {match.end, text_.size()};
  }

  [[nodiscard]] std::unique_ptr<DraftSource> fork() override {
    return std::make_unique<LookupSource>(*this);
  }

  void rewind(int64_t rows) override {
    text_.cut_to(rows);
    copy_ = {};
  }

  void remember(std::string_view scope, std::span<const TokenId> reply) override {
    past_->add(scope, reply);
  }
  void forget_replies() override { past_->clear(); }

 private:
  using Match = IndexedText::Match;

  /// How far the latest copy is known to have got, in its source and in the text.
  struct Copy {
    int64_t source = 0;
    int64_t target = 0;
  };

  [[nodiscard]] Match resumed_copy() {
    if (copy_.source == 0) return {};
    const std::span<const TokenId> tokens = text_.tokens();
    const int64_t size = text_.size();
    while (copy_.target < size && tokens[copy_.source] == tokens[copy_.target]) {
      copy_ = {copy_.source + 1, copy_.target + 1};
    }
    if (size - copy_.target > kResumeWindow) {
      copy_ = {};
      return {};
    }
    Match best;
    for (int64_t end = copy_.source; end < std::min(copy_.source + kResumeWindow, size); ++end) {
      const int64_t length = text_.matched(end, tokens);
      if (length > 0 && length + kResumeBonus > best.length) best = {end, length + kResumeBonus};
    }
    return best;
  }

  IndexedText text_;  // What is committed, and after guess() one token more.
  Copy copy_;
  std::shared_ptr<PastReplies> past_ = std::make_shared<PastReplies>();  // Forks share it.
};

}  // namespace

std::unique_ptr<DraftSource> make_lookup_draft_source() { return std::make_unique<LookupSource>(); }

}  // namespace minnow::llm
