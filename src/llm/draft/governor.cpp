#include "llm/draft/governor.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "llm/draft/estimates.h"

namespace minnow::llm {
namespace {

// Estimates err, so a draft must promise this many times the speed of a plain step.
constexpr double kLeastGain = 1.04;
// The share of the time that may go on seeing whether a draft source that lost has begun to pay.
constexpr double kProbingShare = 0.008;
// The acceptance that a draft source on a winning streak is credited with.
constexpr double kHopedFor = 0.7;

class FixedPolicy final : public DraftPolicy {
 public:
  FixedPolicy(std::unique_ptr<DraftSource> draft_source, int depth)
      : draft_source_(std::move(draft_source)), depth_(depth) {}

  [[nodiscard]] bool wants_hidden() const override { return draft_source_->wants_hidden(); }
  void commit(const CommittedRows& rows) override { draft_source_->commit(rows); }

  void draft(const DraftRequest& request, std::vector<TokenId>& drafts) override {
    draft_source_->guess(request, [&](const Guess& guess) {
      drafts.push_back(guess.token);
      return std::ssize(drafts) < std::min(depth_, request.limit);
    });
  }

  [[nodiscard]] std::unique_ptr<DraftPolicy> fork() override {
    return std::make_unique<FixedPolicy>(draft_source_->fork(), depth_);
  }
  void rewind(int64_t rows) override { draft_source_->rewind(rows); }

 private:
  std::unique_ptr<DraftSource> draft_source_;
  int depth_;
};

/// What a pass with some drafts is expected to give.
struct Prospect {
  int drafts = 0;
  double all_right = 1;  // The chance that every draft is accepted.
  double tokens = 1;
  double guessing = 0;  // The cost of the guesses that are still to be made.

  [[nodiscard]] Prospect with_another(double chance, double cost = 0) const {
    return {drafts + 1, all_right * chance, tokens + all_right * chance, guessing + cost};
  }
};

class Governor final : public DraftPolicy {
 public:
  struct Shared {
    GovernorOptions options;
    PassCosts passes;
    std::vector<RecentTimes> guess_costs;  // By source.
  };

  struct Source {
    std::unique_ptr<DraftSource> draft_source;  // Null once it has failed.
    Acceptance acceptance;
    std::vector<Guess> guesses;  // The latest, whether they were drafted or not.
    double idle_steps = 0;       // Since it was last asked.
    bool was_right = false;      // Its latest first guess.
  };

  Governor(std::shared_ptr<Shared> shared, std::vector<Source> sources)
      : shared_(std::move(shared)), sources_(std::move(sources)) {}

  [[nodiscard]] bool wants_hidden() const override {
    return std::ranges::any_of(sources_, [](const Source& source) {
      return source.draft_source && source.draft_source->wants_hidden();
    });
  }

  void commit(const CommittedRows& rows) override {
    for (Source& source : sources_)
      use(source, [&](DraftSource& draft_source) { draft_source.commit(rows); });
  }

  void draft(const DraftRequest& request, std::vector<TokenId>& drafts) override {
    learn(request.history);
    shared_->passes.enlist();
    const GovernorOptions& options = shared_->options;
    limit_ = std::min(request.limit, options.depth > 0 ? options.depth : kMaxDraftDepth);
    // A draft source that is insisted on leaves out its drafts only to time a plain step, and not
    // until it has drafted once.
    if (shared_->passes.needs_plain_step() && (!options.insist || std::exchange(begun_, true))) {
      return;
    }
    best_ = {.tokens = options.insist ? 0 : kLeastGain};
    spent_ = 0;
    for (Source& source : sources_) {
      if (source.draft_source && worth_asking(source)) ask(source, request, drafts);
    }
  }

  void observe(const DraftOutcome& outcome) override {
    shared_->passes.observe(outcome);
    const double step = shared_->passes.step_seconds();
    for (size_t i = 0; i < sources_.size() && step > 0; ++i) {
      const auto made = static_cast<double>(sources_[i].guesses.size());
      if (made > 0) shared_->guess_costs[i].add(outcome.draft_seconds / made / step);
    }
  }

  [[nodiscard]] std::unique_ptr<DraftPolicy> fork() override {
    std::vector<Source> copies;
    copies.reserve(sources_.size());
    for (const Source& source : sources_) {
      copies.push_back(
          {source.draft_source ? source.draft_source->fork() : nullptr, source.acceptance});
    }
    return std::make_unique<Governor>(shared_, std::move(copies));
  }

  void rewind(int64_t rows) override {
    for (Source& source : sources_) {
      source.guesses.clear();
      use(source, [&](DraftSource& draft_source) { draft_source.rewind(rows); });
    }
  }

 private:
  void use(Source& source, FunctionRef<void(DraftSource&)> action) const {
    try {
      if (source.draft_source) action(*source.draft_source);
    } catch (const Error&) {
      if (shared_->options.insist) throw;
      source = {};
    }
  }

  /// Marks the latest guesses against what came. Those not drafted count too, so that a draft
  /// source can prove itself without costing the model a row.
  void learn(std::span<const TokenId> history) {
    const auto came = history.subspan(std::min(guessed_at_, history.size()));
    guessed_at_ = history.size();
    for (Source& source : sources_) {
      const size_t known = std::min(came.size(), source.guesses.size());
      source.was_right = known > 0 && source.guesses[0].token == came[0];
      bool right = true;
      for (size_t i = 0; i < known && right; ++i) {
        right = source.guesses[i].token == came[i];
        source.acceptance.record(source.guesses[i].confidence, right);
      }
      source.guesses.clear();
    }
  }

  [[nodiscard]] double guess_cost(const Source& source) const {
    const double prior = source.draft_source->step_cost();
    return prior > 0 ? shared_->guess_costs[&source - sources_.data()].typical(prior) : 0;
  }

  /// Tokens for each plain step's worth of time.
  [[nodiscard]] double speed_of(const Prospect& prospect) const {
    return prospect.tokens / (shared_->passes.cost(prospect.drafts) + spent_ + prospect.guessing);
  }

  /// Whether one or more further guesses, each with this chance, would make `prospect` the best.
  [[nodiscard]] bool more_would_pay(Prospect prospect, const Source& source, double chance) const {
    const double cost = guess_cost(source);
    while (prospect.drafts < limit_) {
      prospect = prospect.with_another(chance, cost);
      if (speed_of(prospect) > speed_of(best_)) return true;
    }
    return false;
  }

  /// A draft source that has just been right is asked again, so that it can soon regain its place.
  [[nodiscard]] bool worth_asking(Source& source) const {
    if (++source.idle_steps * kProbingShare >= guess_cost(source)) return true;
    const double usual = source.acceptance.chance();
    return more_would_pay({}, source, source.was_right ? std::max(usual, kHopedFor) : usual);
  }

  /// Replaces `drafts` if the source's guesses promise more.
  void ask(Source& source, const DraftRequest& request, std::vector<TokenId>& drafts) {
    source.idle_steps = 0;
    const double cost = guess_cost(source);
    Prospect prospect;
    const auto take = [&](const Guess& guess) {
      source.guesses.push_back(guess);
      prospect = prospect.with_another(source.acceptance.chance(guess.confidence));
      spent_ += cost;
      if (speed_of(prospect) > speed_of(best_)) {
        best_ = prospect;
        drafts.clear();
        for (const Guess& each : source.guesses) drafts.push_back(each.token);
      }
      if (cost == 0) return prospect.drafts < limit_;
      return more_would_pay(prospect, source, source.acceptance.chance());
    };
    use(source, [&](DraftSource& draft_source) { draft_source.guess(request, take); });
  }

  std::shared_ptr<Shared> shared_;
  std::vector<Source> sources_;
  size_t guessed_at_ = 0;  // The history's length when the sources' guesses were made.
  bool begun_ = false;

  // Of the step being planned.
  int limit_ = 0;
  Prospect best_;
  double spent_ = 0;  // On guesses.
};

}  // namespace

std::unique_ptr<DraftPolicy> make_fixed_drafter(std::unique_ptr<DraftSource> draft_source,
                                                int depth) {
  MINNOW_ASSERT(depth >= 1);
  return std::make_unique<FixedPolicy>(std::move(draft_source), depth);
}

std::unique_ptr<DraftPolicy> make_governor(std::vector<std::unique_ptr<DraftSource>> draft_sources,
                                           const GovernorOptions& options) {
  auto shared = std::make_shared<Governor::Shared>();
  shared->options = options;
  shared->guess_costs.resize(draft_sources.size());
  std::vector<Governor::Source> sources;
  sources.reserve(draft_sources.size());
  for (std::unique_ptr<DraftSource>& draft_source : draft_sources)
    sources.push_back({std::move(draft_source)});
  return std::make_unique<Governor>(std::move(shared), std::move(sources));
}

}  // namespace minnow::llm
