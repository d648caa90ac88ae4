#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "base/content_id.h"
#include "llm/media.h"

namespace minnow::llm {

/// The rows that hold one item of media.
struct MediaSpan {
  int64_t first = 0;
  std::shared_ptr<const MediaLayout> layout;
  ContentId content{};  // Of the pixels, since all pictures may have the same ids.

  [[nodiscard]] int64_t size() const { return std::ssize(layout->ids); }
  [[nodiscard]] int64_t end() const { return first + size(); }
  bool operator==(const MediaSpan& other) const {
    return first == other.first && content == other.content && *layout == *other.layout;
  }
};

/// All that determines the rows that a model is given.
struct Transcript {
  std::vector<TokenId> ids;
  std::vector<MediaSpan> media;  // In order. The last may reach past the ids.

  [[nodiscard]] int64_t size() const { return std::ssize(ids); }

  /// The number of leading rows that are the same in both.
  [[nodiscard]] int64_t common_prefix(const Transcript& other) const;
  [[nodiscard]] Transcript prefix(int64_t rows) const;

  /// The first range of rows that all see each other and that overlaps [first, end), if any.
  [[nodiscard]] std::optional<RowRange> mutual_rows(int64_t first, int64_t end) const;

  /// Text counts on, and media are placed as their layouts say. `row` may lie beyond the end, where
  /// text is assumed.
  [[nodiscard]] Position position(int64_t row) const;
};

}  // namespace minnow::llm
