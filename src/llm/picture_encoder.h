#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "base/monitor.h"
#include "image/image.h"

namespace minnow::llm {

/// The tokens that a picture becomes, row by row.
struct PictureGrid {
  int rows = 0;
  int columns = 0;
  int token_side = 0;  // In pixels: the picture is resized to the grid times this.
};

struct PictureEmbeddings {
  std::vector<float> embeddings;  // [tokens, width].
  std::vector<float> deepstack;   // [layers, tokens, width], or empty.
};

/// Turns pictures into rows for a decoder. Any number of threads may share one.
class PictureEncoder {
 public:
  virtual ~PictureEncoder() = default;

  /// It runs no model. Throws kInvalidArgument for a shape that the model cannot take.
  [[nodiscard]] virtual PictureGrid grid(int width, int height) const = 0;
  /// A result is reused only within its `cache_scope`, as in ReplyOptions.
  [[nodiscard]] virtual std::shared_ptr<const PictureEmbeddings> encode(
      const image::Image& image, const Monitor& monitor, std::string_view cache_scope = {}) = 0;
};

}  // namespace minnow::llm
