#include "base/search.h"

#include <vector>

namespace minnow {

// Knuth, Morris and Pratt's search. Windows has no memmem, and that of macOS is quadratic.
size_t find_in_linear_time(std::string_view text, std::string_view needle, size_t from) {
  constexpr size_t kShortNeedle = 32;
  if (needle.size() <= kShortNeedle || needle.size() > text.size()) return text.find(needle, from);
  // For each length that has matched, the longest shorter one that then matches too.
  std::vector<size_t> fallback(needle.size() + 1);
  const auto extend = [&](size_t matched, char next) {
    while (matched > 0 && needle[matched] != next) matched = fallback[matched];
    return needle[matched] == next ? matched + 1 : 0;
  };
  for (size_t i = 1; i < needle.size(); ++i) fallback[i + 1] = extend(fallback[i], needle[i]);
  for (size_t at = from, matched = 0; at < text.size(); ++at) {
    matched = extend(matched, text[at]);
    if (matched == needle.size()) return at + 1 - matched;
  }
  return std::string_view::npos;
}

}  // namespace minnow
