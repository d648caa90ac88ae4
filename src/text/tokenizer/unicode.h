#pragma once

#include <string>
#include <string_view>

#include "base/function_ref.h"

// Every function here takes any bytes, and leaves those that are not UTF-8 as they are.

namespace minnow::text {

struct NormalForm {
  bool compose = false;
  bool compatibility = false;
};

/// Takes linear time, however long a run of combining marks.
[[nodiscard]] std::string to_normal_form(std::string_view text, NormalForm form);

/// Joins what `rewrite` appends for each character.
[[nodiscard]] std::string map_characters(std::string_view text,
                                         FunctionRef<void(char32_t, std::string&)> rewrite);

/// The length of the longest prefix that is UTF-8.
[[nodiscard]] size_t valid_prefix(std::string_view text);

/// The last character of `text`, which is not empty; U+FFFD if malformed.
[[nodiscard]] char32_t last_char(std::string_view text);

[[nodiscard]] bool is_white_space(char32_t code);
[[nodiscard]] bool is_word_char(char32_t code);
[[nodiscard]] std::string_view trim_left(std::string_view text);
[[nodiscard]] std::string_view trim_right(std::string_view text);

}  // namespace minnow::text
