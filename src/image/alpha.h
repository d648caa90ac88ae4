#pragma once

#include "image/image.h"

// Scaling pictures whose transparency must survive. Colours are weighted by their alpha while they
// are filtered, so that what is invisible does not bleed into what is not.

namespace minnow::image {

/// RGBA; a picture that has no alpha becomes opaque.
[[nodiscard]] Image with_alpha(Image image);

/// Multiplies the colours of an RGBA picture by its alpha, or divides them by it again.
void premultiply(Image& image);
void unpremultiply(Image& image);

/// RGBA, with the bytes of Pillow's `convert("RGBA").resize(size, filter)`.
[[nodiscard]] Image resize_with_alpha(Image image, Scaling scaling);

}  // namespace minnow::image
