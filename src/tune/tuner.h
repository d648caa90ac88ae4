#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "tune/profile.h"

namespace minnow::tune {

/// One timing of a model: so much prefill, then so much decoding.
struct Trial {
  std::string backend;
  int threads = 0;
  int64_t chunk = 0;
  int64_t prompt_tokens = 0;
  int64_t decode_tokens = 0;
  int verify_rows = 0;  // If not 0, a pass over this many tokens is timed too,
  bool head = false;    // and if this is set, so is any MTP head or small model.
};

struct Speed {
  double prefill = 0;  // Tokens a second.
  double decode = 0;
  double verify_cost = 0;  // In decode steps.
  std::optional<double> head_cost;
  std::optional<double>
      small_model_decode;  // Of the one that `auto` drafts with, in tokens a second.
};

/// A model on a device.
class Rig {
 public:
  virtual ~Rig() = default;
  [[nodiscard]] virtual Speed measure(const Trial& trial) = 0;
  /// Since the rig was made.
  [[nodiscard]] virtual double seconds() const = 0;
};

/// What to choose from. The first of each list is the default, which stands unless it is clearly
/// beaten; later ones are the first to go when time is short.
struct Candidates {
  std::vector<std::string> backends;
  std::vector<int> threads;
  std::vector<int64_t> chunks;
  int64_t context = INT64_MAX;  // No trial is longer.
};

/// Counts worth trying on a machine with so many cores and so many hardware threads.
[[nodiscard]] std::vector<int> thread_counts(int cores, int hardware_threads);

/// Fills in the profile's choices and measurements. It settles one setting after another, and sizes
/// its trials so as to end within about `seconds`; what there is no time to compare stays unset.
void search(Rig& rig, const Candidates& candidates, double seconds, Profile& profile,
            const Monitor& monitor = {});

}  // namespace minnow::tune
