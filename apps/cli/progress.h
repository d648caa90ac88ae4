#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/monitor.h"

namespace minnow::cli {

/// Turns reports of progress into lines with a rate and the time left. A task that ends quickly
/// gives no line at all.
class ProgressMeter {
 public:
  /// Seconds before a task's first line, and between its lines.
  ProgressMeter(double delay, double interval) : delay_(delay), interval_(interval) {}

  /// The line to show at the time `now`, in seconds, if one is due. It fits `columns` and has a bar
  /// where there is room; with 0 columns it has no bar and any length.
  [[nodiscard]] std::optional<std::string> update(const Progress& progress, double now,
                                                  int columns);

 private:
  [[nodiscard]] std::string figures(const Progress& progress, double elapsed) const;

  double delay_;
  double interval_;
  std::optional<std::string> task_;
  double started_ = 0;
  int64_t done_at_start_ = 0;  // A resumed download's earlier bytes do not count towards its rate.
  int64_t done_ = 0;
  std::optional<double> shown_;
};

}  // namespace minnow::cli
