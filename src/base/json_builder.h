#pragma once

#include <string_view>

#include "base/json_fwd.h"

namespace minnow {

/// As Json::parse, and it throws the same; but its time is linear in the text. The library's own
/// searches an object for each new key, and copies all the values each time that it grows.
[[nodiscard]] Json build_json(std::string_view text, bool ignore_comments);

}  // namespace minnow
