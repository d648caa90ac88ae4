#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/options.h"
#include "engine/given_pictures.h"

namespace minnow::cli {

/// The flags of `minnow image` that give it pictures to work from.
class PictureFlags {
 public:
  void declare(Options& options);

  /// Reads the files. `width` and `height` are the sides that were stated, or 0. Throws UsageError
  /// for a flag that would have no effect.
  [[nodiscard]] engine::GivenPictures read(int64_t width, int64_t height) const;

 private:
  std::vector<std::string> references_;
  std::optional<std::filesystem::path> start_;
  std::optional<std::filesystem::path> mask_;
  engine::GivenPictures settings_;
};

}  // namespace minnow::cli
