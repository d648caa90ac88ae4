#pragma once

#include <cstddef>
#include <string_view>

namespace minnow {

/// As `text.find(needle, from)`, but in linear time whatever the needle.
[[nodiscard]] size_t find_in_linear_time(std::string_view text, std::string_view needle,
                                         size_t from = 0);

}  // namespace minnow
