#pragma once

#include <string>
#include <string_view>

// The ASCII parts of protocols and file names. Other bytes pass unchanged, whatever the locale.

namespace minnow {

[[nodiscard]] std::string lower_case(std::string_view text);

/// Without spaces, tabs and line ends at that end, or at both.
[[nodiscard]] std::string_view trimmed_start(std::string_view text);
[[nodiscard]] std::string_view trimmed_end(std::string_view text);
[[nodiscard]] std::string_view trimmed(std::string_view text);

/// Whether `word` is one of `words`, each of which has a space on both sides, as in " one two ".
[[nodiscard]] bool is_among(std::string_view word, std::string_view words);

/// With each %XX of a URL made its byte. Any other percent sign stays.
[[nodiscard]] std::string percent_decoded(std::string_view text);

}  // namespace minnow
