#pragma once

#include <string>
#include <string_view>

namespace minnow::text {

struct SplitText {
  std::string reasoning;
  std::string answer;  // With any calls. Within one piece, it follows the reasoning.
};

/// Separates a streamed reply's reasoning from its answer, and drops their framing. The result does
/// not depend on how the stream is cut.
class ReplySplitter {
 public:
  virtual ~ReplySplitter() = default;

  [[nodiscard]] virtual SplitText push(std::string_view text) = 0;
  /// For a token that is one of the ReasoningForm's tags.
  [[nodiscard]] virtual SplitText push_tag(std::string_view tag) = 0;
  /// Releases what was held back.
  [[nodiscard]] virtual SplitText finish() = 0;

  /// Whether reasoning has been opened and not yet closed.
  [[nodiscard]] virtual bool in_reasoning() const = 0;
};

}  // namespace minnow::text
