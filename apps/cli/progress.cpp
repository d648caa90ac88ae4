#include "cli/progress.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/format.h"

namespace minnow::cli {
namespace {

constexpr int kBarCells = 20;

std::string bar(double fraction) {
  const int filled = static_cast<int>(fraction * kBarCells);
  return "[" + std::string(filled, '#') + std::string(kBarCells - filled, '-') + "] ";
}

double fraction_done(const Progress& progress) {
  if (progress.total <= 0) return 1;
  return std::clamp(static_cast<double>(progress.done) / static_cast<double>(progress.total), 0.0,
                    1.0);
}

}  // namespace

std::string ProgressMeter::figures(const Progress& progress, double elapsed) const {
  const auto done = static_cast<double>(progress.done);
  const auto total = static_cast<double>(progress.total);
  std::string text = fmt::format("{:3}%  ", static_cast<int>(100 * fraction_done(progress)));
  text += progress.in_bytes ? format_bytes(progress.done) + "/" + format_bytes(progress.total)
                            : fmt::format("{}/{}", progress.done, progress.total);
  const double rate = static_cast<double>(progress.done - done_at_start_) / elapsed;
  if (!(rate > 0)) return text;
  if (progress.in_bytes) {
    text += fmt::format("  {}/s", format_bytes(static_cast<int64_t>(rate)));
  } else {
    text += rate >= 1 ? fmt::format("  {:.1f}/s", rate) : fmt::format("  {:.1f} s each", 1 / rate);
  }
  return text + (done < total ? fmt::format("  {} left", format_duration((total - done) / rate))
                              : fmt::format("  in {}", format_duration(elapsed)));
}

std::optional<std::string> ProgressMeter::update(const Progress& progress, double now,
                                                 int columns) {
  if (task_ != progress.task || progress.done < done_) {
    task_ = progress.task;
    started_ = now;
    done_at_start_ = progress.done;
    shown_.reset();
  }
  done_ = progress.done;
  const bool ended = progress.done >= progress.total;
  if (ended) task_.reset();
  const bool due = shown_ ? ended || now - *shown_ >= interval_ : now - started_ >= delay_;
  if (!due) return std::nullopt;
  shown_ = now;

  const std::string numbers = figures(progress, now - started_);
  const std::string task = harmless(progress.task);
  if (columns == 0) return task + " " + numbers;
  // A line that wrapped could not be redrawn. Bytes are never fewer than the columns they fill.
  const auto room = static_cast<size_t>(columns - 1);
  std::string full = task + " " + bar(fraction_done(progress)) + numbers;
  if (full.size() <= room) return full;
  if (numbers.size() >= room) return numbers.substr(0, room);
  return fmt::format("{} {}", head(task, room - numbers.size() - 1), numbers);
}

}  // namespace minnow::cli
