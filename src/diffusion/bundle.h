#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "diffusion/schedule.h"
#include "formats/mnn/model_file.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow {
class FileWatch;
}  // namespace minnow

namespace minnow::diffusion {

/// Pixels along each side of one latent pixel.
constexpr int64_t kLatentScale = 16;

/// A picture's size in latent pixels.
struct Grid {
  int64_t height = 0;
  int64_t width = 0;

  [[nodiscard]] int64_t pixels() const { return height * width; }
};

/// The files of a Qwen-Image bundle, mapped. No file states the widths, so they come from the
/// graphs.
struct Bundle {
  /// Whether the folder is meant as one, whole or not.
  [[nodiscard]] static bool is_at(const std::filesystem::path& folder);
  /// Throws, naming the file, if one is missing or they do not fit together.
  [[nodiscard]] static Bundle open(const std::filesystem::path& folder);

  /// 16 hexadecimal digits, the same for a copy of the bundle and not for another model. They hash
  /// small files whole, and samples of large ones.
  [[nodiscard]] std::string fingerprint() const;

  std::filesystem::path folder;
  text::Tokenizer tokenizer;
  mnn::ModelFile text_encoder;
  mnn::ModelFile transformer;
  mnn::ModelFile decoder;
  int64_t text_width = 0;
  int64_t latent_channels = 0;
  std::vector<float> latent_mean;  // For each channel.
  std::vector<float> latent_deviation;
  Schedule schedule;                 // That its transformer was trained for.
  std::shared_ptr<FileWatch> files;  // Check it before trusting anything computed from them.
};

}  // namespace minnow::diffusion
