#pragma once

#include <string_view>

#include "base/json_fwd.h"

// Bodies of the type multipart/form-data. Every fault throws a Refusal of 400.

namespace minnow::server {

constexpr int kMaxFormParts = 1024;

[[nodiscard]] bool is_form(std::string_view content_type);

/// The JSON that says what the form says. A file becomes a data: URL. A name that ends in "[]" or
/// is repeated becomes a list. Other text that spells a number, true, false or a list becomes one,
/// except in the fields that are always text, such as `prompt`.
[[nodiscard]] Json parse_form(std::string_view content_type, std::string_view body);

}  // namespace minnow::server
