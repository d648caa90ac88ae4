#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/monitor.h"

// Hugging Face checkpoints to MNN bundles.

namespace minnow::convert {

/// What to do with a checkpoint's multi-token-prediction head.
enum class Head : uint8_t {
  kLeaveOut,
  kInclude,  // --mtp
  kOnly,     // --mtp-only: just the head's three files.
};

constexpr int kHalfBits = 16;

struct Options {
  int bits = 4;              // 2 to 8, or 16 for unquantised halves.
  int64_t block = 64;        // Weights that share a scale: a multiple of 16, or 0 for a whole row.
  bool half_scales = false;  // --scales fp16, which needs MNN 3.6 or later.
  bool fast = false;         // No calibration.
  std::filesystem::path calibration;  // A text file; empty for the built-in text.
  Head head = Head::kLeaveOut;
  /// The tokens that the head may draft: a JSON list of ids, or a text whose tokens are taken.
  std::filesystem::path head_vocabulary;
  std::string encoding;  // Of those two texts, if they are not UTF-8 and have no byte-order mark.
  bool force = false;    // Replace whatever bundle the output folder holds, and its settings.
  bool owner_only = false;  // Otherwise the bundle is private only if its source is.
  int threads = 0;          // 0 means default_thread_count().
  Monitor monitor;

  /// Throws kInvalidArgument for a value out of range, or for two that exclude each other.
  void validate() const;
};

struct Report {
  /// How far a graph's output is from its source's on one small input, as a share of its size.
  struct GraphError {
    std::string file;
    double error = 0;
  };

  std::string family;  // The checkpoint's `model_type`, or "qwen_image".
  int64_t matrices = 0;
  int64_t weights = 0;
  int64_t bytes = 0;               // Of all the files written.
  int64_t calibration_tokens = 0;  // 0 if there was no calibration.
  bool left_out_head = false;      // The checkpoint has an MTP head that was not asked for.
  std::vector<GraphError> errors;  // Only for an image model.
};

/// Whether `path` holds a diffusers pipeline, some of its parts, or one part alone.
[[nodiscard]] bool is_image_checkpoint(const std::filesystem::path& path);

/// Refuses, from its config.json or model_index.json alone, a model that cannot be converted.
void check_architecture(const std::filesystem::path& folder);

/// Writes the bundle and checks it against the source. `out` changes only once all has passed. It
/// may exist already: the same model's bundle is replaced and keeps its edited settings, another's
/// is refused unless `force`, and files that are no bundle's are left alone.
Report convert_checkpoint(const std::filesystem::path& source, const std::filesystem::path& out,
                          const Options& options = {});

/// The folder under minnow_home() that holds `source` converted with `options`, which is how an
/// image model's checkpoint runs. It is made on first use, and again when the source's contents
/// change. A second process waits for the first.
[[nodiscard]] std::filesystem::path converted_bundle(const std::filesystem::path& source,
                                                     const Options& options = {});

// Earlier versions of Minnow ran a language model's checkpoint by converting it into a bundle under
// minnow_home(). Such a bundle may hold the user's settings, or be all that is left of the model.

/// The whole one of `source`, which may have changed since, or no longer exist.
[[nodiscard]] std::optional<std::filesystem::path> earlier_bundle(
    const std::filesystem::path& source);
/// The same, but only if `source` still has the contents that it was made from.
[[nodiscard]] std::optional<std::filesystem::path> current_earlier_bundle(
    const std::filesystem::path& source, const Monitor& monitor);

}  // namespace minnow::convert
