#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "llm/sampling.h"
#include "runtime/backend.h"

namespace minnow::llm {

constexpr int64_t kMaxDefaultContext = 131072;
constexpr int64_t kMaxChunk = 16384;
constexpr int kMaxDraftDepth = 15;

/// Settings given by flags, a tuned profile or the model's files. Names are as on the command line.
struct Overrides {
  std::optional<std::string> backend;
  std::optional<int> threads;
  std::optional<int> decode_threads;     // Only a profile gives it.
  std::optional<std::string> precision;  // "high" or "low".
  std::optional<std::string> kv;         // "f32", "f16" or "int8".
  std::optional<int64_t> context;
  std::optional<int64_t> chunk;
  std::optional<bool> fuse;
  std::optional<bool> repairs;
  std::optional<std::string> rope_scaling;  // "auto", "none" or "llama3:FACTOR".
  std::optional<int64_t> image_pixels;
  std::optional<std::string> draft;  // "auto", "off", "mtp", "lookup" or a model.
  std::optional<int> draft_depth;
  std::optional<int64_t> max_tokens;
  std::optional<bool> thinking;
  std::optional<std::string> prompt_cache;  // A folder. Only a flag gives it, or its size.
  std::optional<int64_t> prompt_cache_mb;
  /// Whether other models get the same flags, so that one meant for a family spares the rest.
  bool for_many_models = false;
};

/// From the weakest to the strongest.
enum class Origin : uint8_t { kDefault, kFiles, kProfile, kFlag };

/// "default", "bundle", "profile" or "flag".
[[nodiscard]] std::string_view name_of(Origin origin);

struct Setting {
  std::string name;
  std::string value;
  Origin origin = Origin::kDefault;
};

/// What a model's own files ask for.
struct StoredSettings {
  Overrides overrides;
  // No flag or profile overrides these three when the model is loaded. They are as in Settings.
  std::string system_prompt;
  bool use_template = true;
  Sampling sampling;
  std::vector<Setting> report;  // Of those three, in the words of the files.
};

/// The settings in force for one model.
struct Settings {
  std::string backend = "cpu";
  int threads = 0;         // 0 leaves the choice to the back end.
  int decode_threads = 0;  // 0 is the same as `threads`.
  Precision precision = Precision::kLow;
  CacheType cache_type = CacheType::kF16;
  int64_t context = 0;  // Prompt and reply together; 0 is what training and memory allow.
  int64_t chunk = 512;  // The most rows in one pass.
  bool fuse = true;
  bool repairs = true;  // Of the faults of an export.
  /// Unset restores the scaling that the exporter dropped, if any; 0 runs the frequencies as
  /// stored.
  std::optional<double> llama3_rope_factor;
  bool scales_only_llama3 = false;  // Whether any other model goes without a given factor.
  int64_t image_pixels = 0;         // The most that a picture keeps; 0 is the encoder's default.
  std::string draft = "auto";
  int draft_depth = 0;  // 0 leaves the choice to the drafter.
  int64_t max_tokens = 4096;
  std::optional<bool> thinking;        // Unset leaves it to the template.
  std::string system_prompt;           // For chats that have no system message.
  bool use_template = true;            // If not, a front end should send a lone prompt as raw text.
  Sampling sampling;                   // A reply's own options go over it.
  std::filesystem::path cache_dir;     // Of packed weights; empty packs them in memory.
  bool stream_weights = false;         // As in LoadOptions.
  std::filesystem::path prompt_cache;  // Where states are kept between processes; empty keeps none.
  int64_t prompt_cache_mb = 8192;

  /// Each of the above with its origin, for `minnow show` to print.
  std::vector<Setting> report;
};

/// Precedence: flag, profile, files, default. A bad value in `flags` or `profile` throws
/// kInvalidArgument.
[[nodiscard]] Settings resolve_settings(StoredSettings stored, const Overrides& flags = {},
                                        const Overrides& profile = {});

/// How a back end is to load a model's graphs.
[[nodiscard]] LoadOptions load_options_of(const Settings& settings, const Monitor& monitor = {});

}  // namespace minnow::llm
