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
// A source that has only been wrong lately is tried again after this many steps, and then after
// that many times as long as before.
constexpr double kFirstPause = 4;
constexpr double kPauseGrowth = 4;
// The reply may end at any moment, so a source that has much to read waits until it would have
// saved that much time: this many steps at once, and then this share of each step.
constexpr double kSmallArrears = 2;
constexpr double kSavedShare = 0.4;

class FixedPolicy final : public DraftPolicy {
 public:
  FixedPolicy(DraftSources sources, int depth) : sources_(std::move(sources)), depth_(depth) {}

  [[nodiscard]] bool wants_hidden() const override {
    return std::ranges::any_of(sources_, &DraftSource::wants_hidden);
  }
  void commit(const CommittedRows& rows) override {
    for (const auto& source : sources_) source->commit(rows);
  }

  void draft(const DraftRequest& request, std::vector<TokenId>& drafts) override {
    for (const auto& source : sources_) {
      source->guess(request, [&](const Guess& guess) {
        drafts.push_back(guess.token);
        return std::ssize(drafts) < std::min(depth_, request.limit);
      });
      if (!drafts.empty()) return;
    }
  }

  [[nodiscard]] std::unique_ptr<DraftPolicy> fork() override {
    DraftSources copies;
    for (const auto& source : sources_) copies.push_back(source->fork());
    return std::make_unique<FixedPolicy>(std::move(copies), depth_);
  }
  void rewind(int64_t rows) override {
    for (const auto& source : sources_) source->rewind(rows);
  }

  void list_memory(std::vector<MemoryBlock>& blocks) const override {
    for (const auto& source : sources_) source->list_memory(blocks);
  }
  void remember(std::string_view scope, std::span<const TokenId> reply) override {
    for (const auto& source : sources_) source->remember(scope, reply);
  }
  void forget_replies() override {
    for (const auto& source : sources_) source->forget_replies();
  }

 private:
  DraftSources sources_;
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
  };

  struct Source {
    std::unique_ptr<DraftSource> draft_source;  // Null once it has failed.
    Acceptance acceptance;
    std::vector<Guess> guesses;  // The latest, whether they were drafted or not.
    double idle_steps = 0;       // Since it was last asked.
    double pause = kFirstPause;
    bool was_right = false;  // Its latest first guess.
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
    for (size_t i = 0; i < sources_.size(); ++i) {
      const auto made = static_cast<double>(sources_[i].guesses.size());
      if (made > 0) shared_->passes.observe_guess(i, outcome.draft_seconds / made);
    }
  }

  [[nodiscard]] std::unique_ptr<DraftPolicy> fork() override {
    std::vector<Source> copies;
    copies.reserve(sources_.size());
    for (const Source& source : sources_) {
      Source& copy = copies.emplace_back(Source{.acceptance = source.acceptance});
      try {
        if (source.draft_source) copy.draft_source = source.draft_source->fork();
      } catch (const Error&) {
        if (shared_->options.insist) throw;
      }
    }
    return std::make_unique<Governor>(shared_, std::move(copies));
  }

  void rewind(int64_t rows) override {
    for (Source& source : sources_) {
      source.guesses.clear();
      use(source, [&](DraftSource& draft_source) { draft_source.rewind(rows); });
    }
  }

  void list_memory(std::vector<MemoryBlock>& blocks) const override {
    for (const Source& source : sources_) {
      if (source.draft_source) source.draft_source->list_memory(blocks);
    }
  }
  void remember(std::string_view scope, std::span<const TokenId> reply) override {
    for (Source& source : sources_)
      use(source, [&](DraftSource& draft_source) { draft_source.remember(scope, reply); });
  }
  void forget_replies() override {
    for (const Source& source : sources_) {
      if (source.draft_source) source.draft_source->forget_replies();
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
    return prior > 0 ? shared_->passes.guess_cost(&source - sources_.data(), prior) : 0;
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
    const double idle = ++source.idle_steps;
    const double arrears = shared_->options.insist
                               ? 0
                               : source.draft_source->arrears() / shared_->passes.plain_share();
    if (idle * kProbingShare >= guess_cost(source) + arrears) return true;
    if (arrears > kSmallArrears + idle * kSavedShare) return false;
    if (more_would_pay({}, source, source.acceptance.chance())) {
      source.pause = kFirstPause;
      return true;
    }
    if (!more_would_pay({}, source, kHopedFor)) return false;
    if (source.was_right) return true;
    if (idle < source.pause) return false;
    source.pause *= kPauseGrowth;
    return true;
  }

  /// `prospect` is that of the source's first guesses, which replace `drafts` if they promise more.
  void consider(const Prospect& prospect, const Source& source, std::vector<TokenId>& drafts) {
    if (speed_of(prospect) <= speed_of(best_)) return;
    best_ = prospect;
    drafts.clear();
    for (int i = 0; i < prospect.drafts; ++i) drafts.push_back(source.guesses[i].token);
  }

  /// Whether `other` has made all the guesses that `source` has, and more.
  [[nodiscard]] static bool agrees(const Source& other, const Source& source) {
    return other.guesses.size() > source.guesses.size() &&
           std::ranges::equal(source.guesses, std::span(other.guesses).first(source.guesses.size()),
                              {}, &Guess::token, &Guess::token);
  }

  /// A network that confirms the start of a looked-up text need not be run for the rest of it.
  void extend(Prospect prospect, const Source& other, std::vector<TokenId>& drafts) {
    for (const Guess& guess : std::span(other.guesses).subspan(prospect.drafts)) {
      prospect = prospect.with_another(other.acceptance.chance(guess.confidence));
      consider(prospect, other, drafts);
    }
  }

  void ask(Source& source, const DraftRequest& request, std::vector<TokenId>& drafts) {
    source.idle_steps = 0;
    const double cost = guess_cost(source);
    Prospect prospect;
    const auto take = [&](const Guess& guess) {
      source.guesses.push_back(guess);
      prospect = prospect.with_another(source.acceptance.chance(guess.confidence));
      spent_ += cost;
      consider(prospect, source, drafts);
      if (cost == 0) return prospect.drafts < limit_;
      for (const Source& other : sources_) {
        if (agrees(other, source)) extend(prospect, other, drafts);
      }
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

std::unique_ptr<DraftPolicy> make_fixed_drafter(DraftSources draft_sources, int depth) {
  MINNOW_ASSERT(depth >= 1);
  return std::make_unique<FixedPolicy>(std::move(draft_sources), depth);
}

std::unique_ptr<DraftPolicy> make_governor(DraftSources draft_sources,
                                           const GovernorOptions& options) {
  auto shared = std::make_shared<Governor::Shared>(
      Governor::Shared{options, PassCosts(draft_sources.size())});
  std::vector<Governor::Source> sources;
  sources.reserve(draft_sources.size());
  for (std::unique_ptr<DraftSource>& draft_source : draft_sources)
    sources.push_back({std::move(draft_source)});
  return std::make_unique<Governor>(std::move(shared), std::move(sources));
}

}  // namespace minnow::llm
