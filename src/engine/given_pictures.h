#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "diffusion/pipeline.h"

// From pictures as users have them to the sources of a render.

namespace minnow::engine {

/// The strength of picture to picture, unless one is given. With a mask it is 1.
constexpr double kDefaultStrength = 0.6;
constexpr int64_t kMaxReferenceSize = 2048;

struct GivenPicture {
  std::string name;                                 // For errors.
  std::variant<std::string, image::Image> content;  // The bytes of a file, or pixels.

  /// Throws, naming the file, if it cannot be read or its header is not a picture's.
  [[nodiscard]] static GivenPicture read(const std::filesystem::path& path);
};

struct GivenPictures {
  std::optional<GivenPicture> start;
  std::optional<double> strength;
  /// Its transparent pixels are painted anew; or if it has none, its light ones.
  std::optional<GivenPicture> mask;
  bool keep_unmasked = false;
  std::vector<GivenPicture> references;
  /// Each reference is scaled to the area of a square of this side; by default, to the render's.
  std::optional<int64_t> reference_size;
  /// The render's sides, where the user has stated them. A side of 0 follows the pictures.
  int64_t width = 0;
  int64_t height = 0;

  [[nodiscard]] bool empty() const { return !start && references.empty(); }

  /// Throws kInvalidArgument for a setting that would have no effect. The message spells the names
  /// as flags if `as_flags`, and otherwise as keys.
  void validate(bool as_flags = false) const;
};

/// Decodes and scales the pictures into `request.sources`, and sets the request's size. With no
/// pictures it changes nothing.
void fit_pictures(const GivenPictures& given, const diffusion::Pipeline& pipeline,
                  diffusion::Request& request, const Monitor& monitor);

}  // namespace minnow::engine
