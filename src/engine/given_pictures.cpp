#include "engine/given_pictures.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/files.h"
#include "base/memory_claims.h"
#include "engine/image_files.h"
#include "image/alpha.h"

namespace minnow::engine {
namespace {

constexpr int64_t kUsualArea = int64_t{1024} * 1024;
// At the usual area, a longer picture would have a side over diffusion::kMaxPictureSide.
constexpr int kMostElongation = 64;
// Shapes whose ratios differ by less than this factor count as the same.
constexpr double kShapeTolerance = 1.1;

image::Size size_of(const GivenPicture& picture) {
  if (const auto* file = std::get_if<std::string>(&picture.content)) {
    return measure_picture(*file, picture.name);
  }
  const auto& pixels = std::get<image::Image>(picture.content);
  image::validate(pixels);
  return {pixels.width, pixels.height};
}

image::Image scaled_to(const GivenPicture& picture, image::Size size) {
  const image::Scaling scaling{size, image::Filter::kLanczos};
  if (const auto* file = std::get_if<std::string>(&picture.content)) {
    return decode_picture_with_alpha(*file, picture.name, scaling);
  }
  return image::resize_with_alpha(std::get<image::Image>(picture.content), scaling);
}

double ratio_of(image::Size size) { return static_cast<double>(size.width) / size.height; }

bool have_one_shape(image::Size a, image::Size b) {
  return std::abs(std::log(ratio_of(a) / ratio_of(b))) < std::log(kShapeTolerance);
}

// Its width over its height.
double checked_ratio(const GivenPicture& picture) {
  const image::Size size = size_of(picture);
  if (std::max(size.width, size.height) > kMostElongation * std::min(size.width, size.height)) {
    throw Error(ErrorCode::kInvalidArgument,
                "{}: it is {} x {} pixels; one side may be at most {} times the other, so crop it",
                picture.name, size.width, size.height, kMostElongation);
  }
  return ratio_of(size);
}

// Ties go to even, as in diffusers.
int nearest_side(double side) {
  const double steps = std::nearbyint(side / diffusion::kSideStep);
  return static_cast<int>(std::clamp<double>(steps * diffusion::kSideStep, diffusion::kSideStep,
                                             diffusion::kMaxPictureSide));
}

image::Size size_of_area(int64_t area, double ratio) {
  const double width = std::sqrt(static_cast<double>(area) * ratio);
  return {nearest_side(width), nearest_side(width / ratio)};
}

void settle_size(const GivenPictures& given, diffusion::Request& request) {
  const double ratio = checked_ratio(given.start ? *given.start : given.references.back());
  const image::Size usual = size_of_area(
      given.start ? std::min(size_of(*given.start).area(), kUsualArea) : kUsualArea, ratio);
  const auto stated = [](int64_t side) {
    return static_cast<double>(side - side % diffusion::kSideStep);
  };
  request.width = given.width != 0    ? given.width
                  : given.height != 0 ? nearest_side(stated(given.height) * ratio)
                                      : usual.width;
  request.height = given.height != 0  ? given.height
                   : given.width != 0 ? nearest_side(stated(given.width) / ratio)
                                      : usual.height;
}

std::vector<uint8_t> marked_pixels(const image::Image& mask, const std::string& name,
                                   const Monitor& monitor) {
  constexpr int kMiddle = 128;
  std::vector<uint8_t> holes(mask.pixels.size() / 4);
  std::vector<uint8_t> light(holes.size());
  bool has_dark = false;
  for (size_t i = 0; i < holes.size(); ++i) {
    const uint8_t* pixel = &mask.pixels[4 * i];
    holes[i] = pixel[3] < kMiddle ? 1 : 0;
    light[i] = (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2] + 500) / 1000 >= kMiddle ? 1 : 0;
    has_dark |= holes[i] == 0 && light[i] == 0;
  }
  if (std::ranges::count(holes, 1) == 0) return light;
  if (!has_dark) {
    monitor.warn(fmt::format(
        "{} is white and transparent, and its transparent part is painted; to paint the white "
        "part, save it on black",
        name));
  }
  return holes;
}

std::vector<uint8_t> fitted_mask(const GivenPicture& mask, image::Size start, image::Size size,
                                 const diffusion::Grid& grid, const Monitor& monitor) {
  const image::Size own = size_of(mask);
  if (!have_one_shape(own, start) && !have_one_shape(own, size)) {
    throw Error(ErrorCode::kInvalidArgument,
                "{}: the mask is {} x {} pixels and the picture {} x {}; give both one shape",
                mask.name, own.width, own.height, start.width, start.height);
  }
  std::vector<uint8_t> marked = marked_pixels(scaled_to(mask, size), mask.name, monitor);
  if (std::ranges::count(diffusion::latent_mask(marked, grid), 1) == 0) {
    throw Error(ErrorCode::kInvalidArgument,
                "{0}: the mask marks nothing to paint; make that area white on black, or "
                "transparent, and at least {1} x {1} pixels of the result",
                mask.name, diffusion::kLatentScale);
  }
  return marked;
}

void fit_start(const GivenPictures& given, diffusion::Request& request, const Monitor& monitor) {
  const diffusion::Grid grid = request.grid();
  const image::Size size{static_cast<int>(grid.width * diffusion::kLatentScale),
                         static_cast<int>(grid.height * diffusion::kLatentScale)};
  const image::Size own = size_of(*given.start);
  diffusion::Sources& sources = request.sources;
  if (given.mask) sources.mask = fitted_mask(*given.mask, own, size, grid, monitor);
  sources.start = std::make_shared<const image::Image>(scaled_to(*given.start, size));
  sources.strength = given.strength.value_or(given.mask ? 1 : kDefaultStrength);
  sources.copies_unmasked = given.keep_unmasked;
  if (given.width != 0 && given.height != 0 && !have_one_shape(own, size)) {
    monitor.warn(fmt::format(
        "{} is stretched from {} x {} to {} x {}; state only one side to keep its shape",
        given.start->name, own.width, own.height, size.width, size.height));
  }
}

int64_t reference_area(const GivenPictures& given, const diffusion::Grid& grid) {
  if (given.reference_size) return *given.reference_size * *given.reference_size;
  if (!given.start && given.width == 0 && given.height == 0) return kUsualArea;
  return std::min(grid.pixels() * diffusion::kLatentScale * diffusion::kLatentScale,
                  kMaxReferenceSize * kMaxReferenceSize);
}

// The model's own processor would enlarge a picture under `least_pixels` for the vision tower
// alone, whose slots would then not match the latents. Here both get the larger one.
image::Size reference_size(const GivenPicture& reference, int64_t area, int64_t least_pixels) {
  const double ratio = checked_ratio(reference);
  area = std::max(area, least_pixels);
  while (size_of_area(area, ratio).area() < least_pixels) area += area / 64 + 1;
  return size_of_area(area, ratio);
}

void fit_references(const GivenPictures& given, int64_t least_pixels, diffusion::Request& request,
                    const Monitor& monitor) {
  const int64_t area = reference_area(given, request.grid());
  for (const GivenPicture& reference : given.references) {
    check_cancel(monitor.cancel);
    request.sources.references.push_back(std::make_shared<const image::Image>(
        scaled_to(reference, reference_size(reference, area, least_pixels))));
  }
}

}  // namespace

GivenPicture GivenPicture::read(const std::filesystem::path& path) {
  GivenPicture picture{path.string(), read_file(path, image::kMaxFileBytes)};
  std::ignore = size_of(picture);
  return picture;
}

void GivenPictures::validate(bool as_flags) const {
  const auto spelt = [&](std::string name) {
    if (as_flags) std::ranges::replace(name, '_', '-');
    return as_flags ? "--" + name : name;
  };
  const auto require = [&](bool is_given, const char* name, bool has_other, const char* other) {
    if (!is_given || has_other) return;
    throw Error(ErrorCode::kInvalidArgument, "{} has no effect without {}", spelt(name),
                spelt(other));
  };
  require(strength.has_value(), "strength", start.has_value(), "init_image");
  require(mask.has_value(), "mask", start.has_value(), "init_image");
  require(keep_unmasked, "keep_unmasked", mask.has_value(), "mask");
  require(reference_size.has_value(), "reference_size", !references.empty(), "image");
  if (reference_size &&
      (*reference_size < diffusion::kSideStep || *reference_size > kMaxReferenceSize)) {
    throw Error(ErrorCode::kInvalidArgument, "{} must be from {} to {}, not {}",
                spelt("reference_size"), diffusion::kSideStep, kMaxReferenceSize, *reference_size);
  }
  if (std::ssize(references) > diffusion::kMaxReferences) {
    throw Error(ErrorCode::kInvalidArgument, "an edit takes at most {} reference images, not {}",
                diffusion::kMaxReferences, references.size());
  }
}

void fit_pictures(const GivenPictures& given, const diffusion::Pipeline& pipeline,
                  diffusion::Request& request, const Monitor& monitor) {
  given.validate();
  if (given.empty()) return;
  settle_size(given, request);
  request.validate();
  // Four bytes a pixel, for the starting picture, the mask and its marks, and each reference.
  const int64_t pixels = (given.start ? 3 * request.width * request.height : 0) +
                         std::ssize(given.references) * reference_area(given, request.grid());
  require_memory(4 * pixels, "scaling the given pictures");
  if (!given.references.empty()) {
    fit_references(given, pipeline.source_reader().vision_tower().least_pixels(), request, monitor);
  }
  if (given.start) fit_start(given, request, monitor);
}

}  // namespace minnow::engine
