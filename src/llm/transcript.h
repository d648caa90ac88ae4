#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/content_id.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::llm {

using text::TokenId;

/// Time, row and column. They are equal for text; a model with one axis uses the first.
using Position = std::array<int32_t, 3>;

/// The rows that hold one picture: a grid, row by row.
struct PictureRows {
  int64_t first = 0;
  int height = 0;
  int width = 0;
  ContentId content{};  // Of the pixels, since all pictures have the same ids.

  [[nodiscard]] int64_t size() const { return int64_t{height} * width; }
  [[nodiscard]] int64_t end() const { return first + size(); }
  bool operator==(const PictureRows&) const = default;
};

/// All that determines the rows that a model is given.
struct Transcript {
  std::vector<TokenId> ids;
  std::vector<PictureRows> pictures;  // In order. The last may reach past the ids.

  [[nodiscard]] int64_t size() const { return std::ssize(ids); }

  /// The number of leading rows that are the same in both.
  [[nodiscard]] int64_t common_prefix(const Transcript& other) const;
  [[nodiscard]] Transcript prefix(int64_t rows) const;

  /// Multimodal RoPE: a picture's rows share a time and add their place in the grid, and the text
  /// after it resumes past its longer side. `row` may lie beyond the end, where text is assumed.
  [[nodiscard]] Position grid_position(int64_t row) const;
};

}  // namespace minnow::llm
