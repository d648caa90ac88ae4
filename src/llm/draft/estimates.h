#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "llm/draft_policy.h"
#include "llm/settings.h"

// What the governor learns as it goes. Costs are in plain decode steps.

namespace minnow::llm {

/// The latest few measurements of a time, of which other programs may have inflated any.
class RecentTimes {
 public:
  [[nodiscard]] bool empty() const { return count_ == 0; }
  void add(double value);
  void forget_oldest();
  /// The lower median of the measurements and of `prior`, which counts as one more.
  [[nodiscard]] double typical(double prior) const;

 private:
  static constexpr int kKept = 4;
  std::array<double, kKept> values_{};  // The latest first.
  int count_ = 0;
};

/// What guesses and passes with drafts cost on this machine, now. All conversations of a model
/// share it.
class PassCosts {
 public:
  explicit PassCosts(size_t sources) : guess_costs_(sources) { update_table(); }

  /// One more conversation is about to join the next pass.
  void enlist() { ++enlisted_; }
  void observe(const DraftOutcome& outcome);
  void observe_guess(size_t source, double seconds);

  /// What a conversation's part of a pass costs with so many drafts, against its part with none.
  [[nodiscard]] double cost(int drafts) const { return table_[drafts]; }
  /// A conversation's part of a pass with no drafts, in plain steps: 1 unless the pass is shared.
  [[nodiscard]] double plain_share() const { return plain_share_; }
  /// What one guess costs, against that part. `prior` is in plain steps.
  [[nodiscard]] double guess_cost(size_t source, double prior) const;
  /// Whether it is long since a plain step was timed, so that other passes have nothing to be
  /// compared with.
  [[nodiscard]] bool needs_plain_step() const;

 private:
  void note_step(double seconds);
  void update_table();
  void share_table();

  RecentTimes steps_;
  double step_seconds_ = 0;  // 0 until one has been timed.
  uint64_t passes_ = 0;
  int64_t passes_since_step_ = 0;
  std::array<RecentTimes, kMaxDraftDepth + 1> measured_;  // By drafts.
  RecentTimes row_costs_;  // Of each draft in passes of any size, to guess at the other sizes.
  std::vector<RecentTimes> guess_costs_;  // By source.
  std::array<double, kMaxDraftDepth + 1> table_{};
  double plain_share_ = 1;
  int enlisted_ = 0;
  int sharers_ = 1;  // Of the latest pass.
};

/// How often a draft source has lately been right, by how confident it was.
class Acceptance {
 public:
  void record(float confidence, bool right);
  /// That a guess of this confidence is right, if those before it are.
  [[nodiscard]] double chance(float confidence) const;
  /// The same for a guess not yet made.
  [[nodiscard]] double chance() const;

 private:
  /// Counts that fade.
  struct Tally {
    double right = 0;
    double tried = 0;

    void add(bool was_right);
    [[nodiscard]] double rate(double prior, double weight) const;
  };

  static constexpr int kGrades = 10;
  [[nodiscard]] static int grade_of(float confidence);

  std::array<Tally, kGrades> by_grade_;
  Tally overall_;
};

}  // namespace minnow::llm
