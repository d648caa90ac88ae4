#include "llm/draft/estimates.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace minnow::llm {
namespace {

constexpr double kPriorRowCost = 0.12;
constexpr double kLeastRowCost = 0.03;
// Until it is known better, a pass is taken to be bound by arithmetic from 4 rows, as with AVX2.
constexpr double kPriorRowArithmetic = 0.25;
constexpr int64_t kPassesBetweenSteps = 64;
// A size that once seemed slow is not used, and so not timed again, unless that is forgotten.
// The first timings are few and may all be unlucky, so it happens after 16 passes, then 32, 64...
constexpr uint64_t kPassesToFirstForget = 16;
constexpr uint64_t kPassesToForget = 256;

constexpr double kFading = 1 - 1.0 / 40;
constexpr double kGradePriorWeight = 4;
// Two or three early misses must not make a source look useless.
constexpr double kOverallPriorWeight = 8;
constexpr double kPriorAcceptance = 0.7;

}  // namespace

void RecentTimes::add(double value) {
  std::shift_right(values_.begin(), values_.end(), 1);
  values_[0] = value;
  count_ = std::min(count_ + 1, kKept);
}

void RecentTimes::forget_oldest() { count_ = std::max(count_ - 1, 0); }

double RecentTimes::typical(double prior) const {
  std::array<double, kKept + 1> all{};
  all.fill(HUGE_VAL);
  std::copy_n(values_.begin(), count_, all.begin());
  all.back() = prior;
  std::ranges::sort(all);
  return all[count_ / 2];
}

void PassCosts::observe(const DraftOutcome& outcome) {
  // Each conversation of a shared pass reports it, and the first knows how many there were.
  if (enlisted_ > 0) sharers_ = outcome.shared_pass ? std::max(enlisted_, 2) : 1;
  enlisted_ = 0;
  if (!outcome.shared_pass && outcome.pass_seconds > 0) {
    if (outcome.pass_rows == 1) {
      note_step(outcome.pass_seconds);
      passes_since_step_ = 0;
    } else if (step_seconds_ > 0) {
      // More rows are never faster, so a plain step would have taken no longer than this.
      if (outcome.pass_seconds < step_seconds_) note_step(outcome.pass_seconds);
      const double cost = outcome.pass_seconds / step_seconds_;
      measured_[outcome.pass_rows - 1].add(cost);
      row_costs_.add((cost - 1) / (outcome.pass_rows - 1));
      ++passes_since_step_;
    }
    ++passes_;
    if (passes_ % kPassesToForget == 0 ||
        (passes_ >= kPassesToFirstForget && std::has_single_bit(passes_))) {
      for (RecentTimes& times : guess_costs_) times.forget_oldest();
      for (RecentTimes& times : measured_) times.forget_oldest();
      row_costs_.forget_oldest();
    }
  }
  update_table();
}

void PassCosts::note_step(double seconds) {
  steps_.add(seconds);
  step_seconds_ = steps_.typical(seconds);
}

void PassCosts::observe_guess(size_t source, double seconds) {
  if (step_seconds_ > 0) guess_costs_[source].add(seconds / step_seconds_);
}

double PassCosts::guess_cost(size_t source, double prior) const {
  return guess_costs_[source].typical(prior) / plain_share_;
}

bool PassCosts::needs_plain_step() const {
  return sharers_ == 1 && (steps_.empty() || passes_since_step_ >= kPassesBetweenSteps);
}

void PassCosts::update_table() {
  const double usual_row = std::max(row_costs_.typical(kPriorRowCost), kLeastRowCost);
  table_[0] = 1;
  for (int drafts = 1; drafts <= kMaxDraftDepth; ++drafts) {
    const double prior = table_[drafts - 1] + usual_row;
    table_[drafts] = std::max(measured_[drafts].typical(prior), 1 + kLeastRowCost * drafts);
  }
  plain_share_ = 1;
  if (sharers_ > 1) share_table();
}

// Shared passes are not timed, since prompts take part in them. They are worked out instead: a pass
// takes as long as reading the weights or as its rows' arithmetic, whichever is more. With a row at
// 0.25 steps, two conversations draft a token each for 1.06 times the cost, and four for 1.8.
void PassCosts::share_table() {
  double row = kPriorRowArithmetic;
  for (int drafts = kMaxDraftDepth; drafts >= 1; --drafts) {
    if (measured_[drafts].empty()) continue;
    // The largest pass that was timed bounds a row's arithmetic from both sides.
    row = std::max(std::min(row, table_[drafts] / (drafts + 1)), (table_[drafts] - 1) / drafts);
    break;
  }
  const auto pass = [&](int rows) { return std::max(1 + kLeastRowCost * (rows - 1), row * rows); };
  plain_share_ = pass(sharers_) / sharers_;
  for (int drafts = 1; drafts <= kMaxDraftDepth; ++drafts)
    table_[drafts] = pass(sharers_ * (drafts + 1)) / pass(sharers_);
}

void Acceptance::Tally::add(bool was_right) {
  right = right * kFading + (was_right ? 1 : 0);
  tried = tried * kFading + 1;
}

double Acceptance::Tally::rate(double prior, double weight) const {
  return (right + weight * prior) / (tried + weight);
}

int Acceptance::grade_of(float confidence) {
  return std::clamp(static_cast<int>(confidence * kGrades), 0, kGrades - 1);
}

void Acceptance::record(float confidence, bool right) {
  by_grade_[grade_of(confidence)].add(right);
  overall_.add(right);
}

double Acceptance::chance(float confidence) const {
  return by_grade_[grade_of(confidence)].rate(confidence, kGradePriorWeight);
}

double Acceptance::chance() const { return overall_.rate(kPriorAcceptance, kOverallPriorWeight); }

}  // namespace minnow::llm
