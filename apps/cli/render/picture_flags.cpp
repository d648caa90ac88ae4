#include "cli/render/picture_flags.h"

#include <algorithm>

#include "cli/command.h"

namespace minnow::cli {

void PictureFlags::declare(Options& options) {
  options.group("Editing");
  options.list("--image", "FILE", references_, "A picture that the prompt is about; up to 10");
  options.number("--reference-size", settings_.reference_size,
                 "Scale each to the area of this square (default: the result's area)",
                 diffusion::kSideStep, engine::kMaxReferenceSize);
  options.text("--init-image", "FILE", start_, "Start from this picture, rather than from noise");
  options.number("--strength", settings_.strength,
                 "How much of it changes, from 0 to 1 (default: 0.6, or 1 with --mask)", 0, 1);
  options.text("--mask", "FILE", mask_, "Paint only its transparent part; if none, its white");
  options.flag("--keep-unmasked", settings_.keep_unmasked,
               "Copy the pixels outside the mask from --init-image");
}

engine::GivenPictures PictureFlags::read(int64_t width, int64_t height) const {
  engine::GivenPictures given = settings_;
  given.width = width;
  given.height = height;
  // Wrong usage is reported before any file is opened.
  if (start_) given.start.emplace();
  if (mask_) given.mask.emplace();
  given.references.resize(references_.size());
  check_usage([&] { given.validate(/*as_flags=*/true); });
  if (start_) given.start = engine::GivenPicture::read(*start_);
  if (mask_) given.mask = engine::GivenPicture::read(*mask_);
  std::ranges::transform(references_, given.references.begin(), engine::GivenPicture::read);
  return given;
}

}  // namespace minnow::cli
