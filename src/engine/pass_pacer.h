#pragma once

#include <algorithm>
#include <cstdint>

// A stream gets one token for each pass, so a pass that also reads a prompt must stay short. If a
// token alone takes 40 ms, such a pass may take 140 ms. One of 16 rows that took 160 ms is then
// followed by one of 14 rows.

namespace minnow::engine {

/// Chooses how many rows of prompts a pass reads while replies are being decoded. The choice
/// changes no result.
class PassPacer {
 public:
  [[nodiscard]] int64_t rows() const { return static_cast<int64_t>(rows_); }

  /// Of a pass that only decoded.
  void note_decoding(double seconds) {
    // It falls at once and rises slowly, since a slow pass has usually only waited for the cores.
    usual_seconds_ = has_decoded_ ? std::min(seconds, usual_seconds_ * kMostRise) : seconds;
    has_decoded_ = true;
  }

  /// Of a pass that decoded, and had more of a prompt to read than it could take.
  void note_reading(double seconds) {
    // Until a pass has only decoded, the shortest kind of these shows what a token takes.
    if (!has_decoded_ && rows_ == kFewestRows) usual_seconds_ = seconds / 2;
    const double allowed = std::max(usual_seconds_ * kAllowedSteps, kUnnoticedSeconds);
    rows_ = std::clamp(rows_ * std::min(allowed / seconds, kMostGrowth), kFewestRows, kMostRows);
  }

 private:
  static constexpr double kAllowedSteps = 3.5;
  static constexpr double kUnnoticedSeconds = 0.08;
  static constexpr double kMostRise = 1.1;
  static constexpr double kMostGrowth = 2;
  static constexpr double kFewestRows = 8;  // With fewer, a pass is nearly all reading of weights.
  static constexpr double kMostRows = 128;

  bool has_decoded_ = false;
  double usual_seconds_ = 0;
  double rows_ = kFewestRows;
};

}  // namespace minnow::engine
