#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/monitor.h"
#include "image/image.h"
#include "text/tokenizer/tokenizer.h"

// Input that is not text. A chat template writes one marker for each item, and the item's encoder
// says what takes the marker's place. A picture of 2 x 2 tokens might have this layout in a model
// that ends each line of tokens with a separator:
//
//   ids       pad pad sep pad pad sep
//   embedded  {0, 2}, {3, 2}            The encoder's four rows stand in for the pads.
//   advance   6                         With no positions given, the rows count on like text.

namespace minnow::llm {

using text::TokenId;

/// Time, row and column. They are equal for text; a model with one axis uses the first.
using Position = std::array<int32_t, 3>;

struct RowRange {
  int64_t first = 0;
  int64_t count = 0;

  bool operator==(const RowRange&) const = default;
};

/// How items show in the text of a prompt.
struct MediaMarker {
  std::string text;        // What a chat template writes for each.
  std::string in_message;  // For a template that knows no pictures: what goes in the message.
  std::string margin;      // Put on both sides of `text`, where it merges with the text around.
};

/// The rows that one item becomes. Rows and positions count from the item's start.
struct MediaLayout {
  std::vector<TokenId> ids;         // All that replaces the marker, separators included.
  std::vector<RowRange> embedded;   // The rows that the encoder fills; sorted and disjoint.
  std::vector<Position> positions;  // One for each id. Empty counts on.
  int32_t advance = 0;              // The position at which the text after it resumes.
  bool mutual = false;              // Whether the rows of an embedded range all see each other.

  // These two add rows that count on like text.
  void add(TokenId id) {
    ids.push_back(id);
    ++advance;
  }
  void add_embedded(TokenId pad, int64_t count) {
    embedded.push_back({std::ssize(ids), count});
    ids.insert(ids.end(), count, pad);
    advance += static_cast<int32_t>(count);
  }

  bool operator==(const MediaLayout&) const = default;
};

/// The values of a layout's embedded rows, in their order.
struct MediaRows {
  std::vector<float> embeddings;  // [rows, width].
  std::vector<float> deepstack;   // [layers, rows, width], or empty.
};

/// Turns pictures into rows for a decoder. Any number of threads may share one.
class MediaEncoder {
 public:
  virtual ~MediaEncoder() = default;

  [[nodiscard]] virtual MediaMarker marker(const text::Tokenizer& tokenizer) const = 0;

  // These two run no model, and throw kInvalidArgument for a shape that the model cannot take.

  /// How a picture of this size is first scaled, so that no more of it need be kept.
  [[nodiscard]] virtual image::Scaling scaling(image::Size size) const = 0;
  [[nodiscard]] virtual MediaLayout layout(const image::Image& image) const = 0;

  /// This can take seconds, so replies call it on a thread of its own. A result is reused only
  /// within its `cache_scope`, as in ReplyOptions.
  [[nodiscard]] virtual std::shared_ptr<const MediaRows> encode(
      const image::Image& image, const Monitor& monitor, std::string_view cache_scope = {}) = 0;
};

}  // namespace minnow::llm
