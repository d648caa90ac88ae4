#pragma once

#include <cstddef>
#include <string_view>

namespace minnow {

/// The fewest bytes to insert, delete or replace. Its time is the product of the two lengths.
[[nodiscard]] size_t edit_distance(std::string_view a, std::string_view b);

/// Whether `given` is not `name`, but looks meant as it: it differs in case or punctuation, or by a
/// slip of the keys. A long `given` costs no more than a short one.
[[nodiscard]] bool is_misspelling(std::string_view given, std::string_view name);

}  // namespace minnow
