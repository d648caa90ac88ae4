#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/json_fwd.h"
#include "diffusion/pipeline.h"

// Adapters, schedules and the step cache, from the user's words to a diffusion::Request. Whoever
// loads a model names the files, and a request only chooses among them: see docs/adapters.md.

namespace minnow::engine {

struct AdapterChoice {
  /// NAME or NAME:STRENGTH. Throws kInvalidArgument for an empty name or a strength out of range.
  [[nodiscard]] static AdapterChoice parse(std::string_view text);

  std::string name;
  std::optional<float> strength;
};

/// How a front end writes the settings, for messages.
enum class Spelling : uint8_t { kFlags, kKeys };

/// What is asked for. Whatever is unset is left to the AdapterShelf and the model.
struct Shortcuts {
  /// Reads "lora" and "fast". `member` gives a value of a JSON object, or null. Throws
  /// kInvalidArgument, naming the key.
  void read_adapters(FunctionRef<const Json*(const char*)> member);
  /// The same with "sigmas" and "step_cache" too, and then validate(). Set `steps` first.
  void read_request(FunctionRef<const Json*(const char*)> member);

  /// Drops the final 0 that other programs' lists have.
  void set_sigmas(std::vector<float> levels);

  /// Throws kInvalidArgument for what would be wrong with any model.
  void validate() const;
  /// The setting's name as the user knows it.
  [[nodiscard]] std::string spelt(std::string key) const;

  Spelling spelling = Spelling::kKeys;
  std::optional<std::vector<AdapterChoice>> adapters;
  std::optional<int> fast;  // The steps of a published adapter; 0 for none.
  std::optional<int> steps;
  std::vector<float> sigmas;  // As they are.
  float step_cache = 0;
};

/// The adapters that a program was started with, or a model loaded with. They apply to each request
/// that does not choose for itself. Threads may share it.
class AdapterShelf {
 public:
  AdapterShelf() = default;
  /// Opens the `adapters` and the `fast` one of `given`, downloading as needed.
  AdapterShelf(const Shortcuts& given, bool offline, const Monitor& monitor);

  /// Throws if one of them does not fit the model.
  void check(const diffusion::Bundle& bundle) const;

  /// Sets the request's steps, schedule, adapters and step cache. It downloads nothing, and opens
  /// no file but a published few-step adapter that is in the cache.
  void apply(const Shortcuts& asked, const diffusion::Bundle& bundle, diffusion::Request& request,
             const Monitor& monitor) const;

 private:
  struct Entry {
    std::string name;  // As it was given.
    diffusion::AppliedAdapter applied;
  };

  /// The published adapters that requests have asked for, by their steps. Opening one reads it all.
  struct Opened {
    std::mutex mutex;
    std::map<int, std::shared_ptr<const diffusion::Adapter>> adapters;
  };

  [[nodiscard]] diffusion::AppliedAdapter chosen(const AdapterChoice& choice) const;
  [[nodiscard]] int fast_steps(const Shortcuts& asked, const diffusion::Bundle& bundle) const;
  [[nodiscard]] std::shared_ptr<const diffusion::Adapter> fast_adapter(int steps) const;
  [[nodiscard]] bool stands_in_for(const diffusion::AppliedAdapter& applied, int steps) const;

  std::vector<Entry> entries_;
  int fast_steps_ = 0;
  std::shared_ptr<const diffusion::Adapter> fast_;
  std::shared_ptr<Opened> opened_ = std::make_shared<Opened>();
};

}  // namespace minnow::engine
