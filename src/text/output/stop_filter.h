#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace minnow::text {

/// Ends a stream of UTF-8 text before the first stop string to be completed, holding back only what
/// may yet become one. The result does not depend on how the stream is cut.
class StopFilter {
 public:
  /// Empty strings are ignored.
  explicit StopFilter(const std::vector<std::string>& stops);

  /// The text that is now safe to show. Nothing more comes out after a stop.
  [[nodiscard]] std::string push(std::string_view text);

  /// Releases what was held back, when the stream ends without a stop.
  [[nodiscard]] std::string finish();

  /// The stop string that ended the stream, if one has.
  [[nodiscard]] const std::optional<std::string>& matched() const { return matched_; }

 private:
  struct Stop {
    std::string text;
    std::vector<size_t> fallback;  // Knuth, Morris and Pratt's table.
    size_t seen = 0;               // The length of its prefix that the stream ends with.

    [[nodiscard]] size_t advanced(size_t length, char byte) const;
  };

  std::vector<Stop> stops_;
  std::string held_;
  std::optional<std::string> matched_;
};

}  // namespace minnow::text
