#include "tune/tuner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

namespace minnow::tune {
namespace {

constexpr const char* kRate = "tokens/s";
constexpr const char* kSteps = "decode steps";
constexpr int kRounds = 3;
constexpr double kClearLead = 1.03;

// The shares of the time by which each stage must have ended.
constexpr double kBackendsEnd = 0.2;
constexpr double kThreadsEnd = 0.45;
constexpr double kDraftingEnd = 0.65;

// Back ends are ranked by their time for such an exchange.
constexpr double kTypicalPrompt = 512;
constexpr double kTypicalReply = 128;

constexpr std::array kDepths{1, 3, 7, 15};
// Of text being copied, which is where deep drafts are used. The governor goes shallower by itself.
constexpr double kBestAcceptance = 0.98;

/// The index of the highest score, or 0 unless that is clearly higher than the first.
size_t winner(const std::vector<double>& scores) {
  const auto best = std::ranges::max_element(scores);
  return *best > kClearLead * scores[0] ? best - scores.begin() : 0;
}

class Search {
 public:
  Search(Rig& rig, const Candidates& candidates, double seconds, Profile& profile,
         const Monitor& monitor)
      : rig_(rig),
        candidates_(candidates),
        seconds_(seconds),
        profile_(profile),
        monitor_(monitor),
        best_{candidates.backends[0], candidates.threads[0], candidates.chunks[0]} {}

  void run() {
    pace_ = measure(sized(best_, 32, 4));
    choose_backend();
    if (best_.backend == "cpu") choose_threads();
    choose_drafting();
    choose_chunk();
    report(1);
  }

 private:
  void report(double share) const {
    monitor_.report({"Tuning", static_cast<int64_t>(share * 100), 100});
  }

  Speed measure(const Trial& trial) {
    const double start = rig_.seconds();
    report(std::min(start / seconds_, 0.99));
    const Speed speed = rig_.measure(trial);
    if (trial.verify_rows == 0 && pace_.decode > 0) {
      overhead_ = std::max(rig_.seconds() - start - work_seconds(trial, speed), 0.0);
    }
    return speed;
  }

  [[nodiscard]] static double work_seconds(const Trial& trial, const Speed& speed) {
    const auto time = [](double tokens, double rate) { return tokens > 0 ? tokens / rate : 0; };
    // Verification is timed on a few passes of each kind, which cost no more than prefill.
    const double passes = trial.verify_rows > 0 ? 8 : 0;
    return time(static_cast<double>(trial.prompt_tokens) + passes * trial.verify_rows,
                speed.prefill) +
           time(static_cast<double>(trial.decode_tokens) + 2 * passes, speed.decode);
  }

  [[nodiscard]] double seconds_until(double share) const {
    return share * seconds_ - rig_.seconds();
  }

  [[nodiscard]] Trial sized(Trial trial, int64_t prompt, int64_t decode) const {
    trial.decode_tokens = std::min(decode, std::max<int64_t>(candidates_.context / 2, 1));
    trial.prompt_tokens = std::clamp<int64_t>(candidates_.context - trial.decode_tokens, 1, prompt);
    return trial;
  }

  /// Prefill and decoding of about equal length, so that each of `count` such trials can have all
  /// its rounds before `end`.
  [[nodiscard]] Trial short_trial(size_t count, double end) const {
    const double each = seconds_until(end) / static_cast<double>(count * kRounds) - overhead_;
    const auto tokens = [&](double rate, double least, double most) {
      return static_cast<int64_t>(std::clamp(rate * each / 2, least, most));
    };
    return sized(best_, tokens(pace_.prefill, 32, 256) / 32 * 32, tokens(pace_.decode, 4, 64));
  }

  /// The best that each trial did. Rounds alternate, so that a busy machine slows all alike. Trials
  /// that did not fit before `end` are missing from the result's tail.
  std::vector<Speed> compare(const std::vector<Trial>& trials, double end) {
    std::vector<Speed> best;
    const double start = rig_.seconds();
    for (const Trial& trial : trials) {
      if (overhead_ + work_seconds(trial, pace_) > seconds_until(end)) return best;
      best.push_back(measure(trial));
    }
    const double round_seconds = rig_.seconds() - start;
    for (int round = 1; round < kRounds && round_seconds < seconds_until(end); ++round) {
      for (size_t i = 0; i < trials.size(); ++i) {
        const Speed again = measure(trials[i]);
        best[i].prefill = std::max(best[i].prefill, again.prefill);
        best[i].decode = std::max(best[i].decode, again.decode);
        if (again.verify_cost < best[i].verify_cost) {
          best[i].verify_cost = again.verify_cost;
          best[i].head_cost = again.head_cost;
        }
      }
    }
    return best;
  }

  template <typename T>
  [[nodiscard]] static std::vector<Trial> varied(const Trial& base, T Trial::* member,
                                                 const std::vector<T>& values) {
    std::vector<Trial> trials(values.size(), base);
    for (size_t i = 0; i < values.size(); ++i) trials[i].*member = values[i];
    return trials;
  }

  /// Records the rates, and returns the winner's index.
  template <typename T>
  size_t rank(const char* setting, const std::vector<T>& values, const std::vector<Speed>& speeds,
              const std::function<double(const Speed&)>& rate) {
    std::vector<double> rates(speeds.size());
    std::ranges::transform(speeds, rates.begin(), rate);
    const size_t chosen = winner(rates);
    for (size_t i = 0; i < rates.size(); ++i) {
      profile_.measurements.push_back(
          {setting, fmt::format("{}", values[i]), rates[i], kRate, i == chosen});
    }
    return chosen;
  }

  void choose_backend() {
    const std::vector<std::string>& names = candidates_.backends;
    std::vector<Speed> speeds;
    if (names.size() > 1) {
      speeds = compare(varied(short_trial(names.size(), kBackendsEnd), &Trial::backend, names),
                       kBackendsEnd);
    }
    if (speeds.empty()) speeds = {pace_};
    const size_t chosen = rank("backend", names, speeds, [](const Speed& speed) {
      return (kTypicalPrompt + kTypicalReply) /
             (kTypicalPrompt / speed.prefill + kTypicalReply / speed.decode);
    });
    profile_.choices.backend = best_.backend = names[chosen];
    pace_ = speeds[chosen];
  }

  void choose_threads() {
    const std::vector<int>& counts = candidates_.threads;
    const std::vector<Speed> speeds = compare(
        varied(short_trial(counts.size(), kThreadsEnd), &Trial::threads, counts), kThreadsEnd);
    if (speeds.empty()) return;
    const size_t prefill = rank("threads", counts, speeds, &Speed::prefill);
    const size_t decode = rank("decode_threads", counts, speeds, &Speed::decode);
    profile_.choices.threads = best_.threads = counts[prefill];
    profile_.choices.decode_threads = counts[decode];
    pace_ = {speeds[prefill].prefill, speeds[decode].decode};
  }

  void choose_drafting() {
    std::vector<Trial> trials;
    for (const int depth : kDepths) {
      Trial& trial = trials.emplace_back(sized(best_, 16, 0));
      trial.threads = profile_.choices.decode_threads.value_or(best_.threads);
      trial.verify_rows = depth + 1;
      trial.head = depth == kDepths[0];
    }
    const std::vector<Speed> speeds = compare(trials, kDraftingEnd);
    if (speeds.empty()) return;
    std::vector<double> gains = {1};  // Of no drafting, then of each depth.
    for (size_t i = 0; i < speeds.size(); ++i) {
      const double tokens = (1 - std::pow(kBestAcceptance, kDepths[i] + 1)) / (1 - kBestAcceptance);
      gains.push_back(tokens / speeds[i].verify_cost);
    }
    // Depths that there was no time for may yet pay, so then nothing is ruled out.
    const bool complete = speeds.size() == kDepths.size();
    const size_t chosen = complete ? winner(gains) : 0;
    for (size_t i = 0; i < speeds.size(); ++i) {
      profile_.measurements.push_back({"draft_depth", std::to_string(kDepths[i]),
                                       speeds[i].verify_cost, kSteps, i + 1 == chosen});
    }
    if (const auto cost = speeds[0].head_cost) {
      profile_.measurements.push_back({"mtp_head", "a guess", *cost, kSteps});
    }
    if (const auto rate = speeds[0].small_model_decode) {
      profile_.measurements.push_back({"small_model", "a guess", pace_.decode / *rate, kSteps});
    }
    profile_.choices.draft = chosen == 0 && complete ? "off" : "auto";
    if (chosen > 0) profile_.choices.draft_depth = kDepths[chosen - 1];
  }

  /// The prompt is as long as the largest chunk, so those too large for the time are left out; and
  /// if the default is among them there is nothing to compare with.
  void choose_chunk() {
    std::vector<int64_t> chunks = candidates_.chunks;
    while (chunks.size() > 1) {
      const auto largest = std::ranges::max_element(chunks);
      const Trial trial = sized(best_, *largest, 0);
      const double needed =
          static_cast<double>(chunks.size()) * (overhead_ + work_seconds(trial, pace_));
      if (trial.prompt_tokens == *largest && needed < 0.9 * seconds_until(1)) {
        const std::vector<Speed> speeds = compare(varied(trial, &Trial::chunk, chunks), 1);
        if (speeds.size() < 2) return;
        profile_.choices.chunk = chunks[rank("chunk", chunks, speeds, &Speed::prefill)];
        return;
      }
      chunks.erase(largest == chunks.begin() ? chunks.end() - 1 : largest);
    }
  }

  Rig& rig_;
  const Candidates& candidates_;
  double seconds_;
  Profile& profile_;
  const Monitor& monitor_;
  Trial best_;
  Speed pace_;           // With the best settings so far.
  double overhead_ = 0;  // Seconds that a trial spends on loading and warming up.
};

}  // namespace

std::vector<int> thread_counts(int cores, int hardware_threads) {
  // Many more hardware threads than cores means a quota, which more threads would only overrun.
  const int with_siblings = hardware_threads <= 2 * cores ? hardware_threads : cores;
  std::vector<int> counts;
  for (const int count : {cores, cores / 2, with_siblings, cores * 3 / 4, cores - 1, cores / 4}) {
    if (count >= 1 && std::ranges::find(counts, count) == counts.end()) counts.push_back(count);
  }
  return counts;
}

void search(Rig& rig, const Candidates& candidates, double seconds, Profile& profile,
            const Monitor& monitor) {
  Search(rig, candidates, seconds, profile, monitor).run();
}

}  // namespace minnow::tune
