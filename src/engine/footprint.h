#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

// What a model will take of the disk and the memory, estimated from its files' size alone.

namespace minnow::engine {

constexpr std::string_view kPictureLicence =
    "Qwen-Image 2.1, the image model that Minnow runs, is under the Qwen Research License: it is "
    "for research only, and not for commercial use";

/// How a model's files come to run.
enum class ModelForm : uint8_t {
  kQuantised,   // A bundle or a GGUF file, which is only packed.
  kCheckpoint,  // Quantised, and then packed.
  kEncoder,     // These two run from their own files.
  kPictureBundle,
  kPictureCheckpoint,  // Converted into the above.
};

/// In bytes.
struct Footprint {
  int64_t files = 0;
  int64_t missing = 0;  // Of those, what must be downloaded.
  int64_t converted = 0;
  int64_t packed = 0;
  int64_t memory = 0;  // For a short chat, or for a picture of the default size.

  [[nodiscard]] int64_t disk() const { return files + converted + packed; }
};

/// `bits` is the width of a checkpoint's numbers.
[[nodiscard]] Footprint estimate_footprint(ModelForm form, int64_t file_bytes,
                                           int64_t missing_bytes, int bits = 16);

/// The same for a checkpoint whose JSON files are in `folder`.
[[nodiscard]] Footprint checkpoint_footprint(const std::filesystem::path& folder,
                                             int64_t file_bytes, int64_t missing_bytes);

/// What this machine lacks for it, as "needs 9.0 GB of memory, and 7.5 GB is free"; empty if it
/// fits. The download would go into `cache`.
[[nodiscard]] std::string shortfall(const Footprint& footprint, const std::filesystem::path& cache);

/// Sentences for the user, before a download, and before a checkpoint's first use.
[[nodiscard]] std::string download_notice(const std::string& name, const Footprint& footprint);
[[nodiscard]] std::string conversion_notice(const std::string& name,
                                            const std::filesystem::path& checkpoint);

/// "84.3 MB", "1.1 GB".
[[nodiscard]] std::string rough_size(int64_t bytes);

}  // namespace minnow::engine
