#pragma once

#include <cstdint>
#include <exception>
#include <limits>
#include <string_view>

#include "base/json_fwd.h"

namespace minnow {

/// Values cost far more memory than their text, so the reader stops at the first that is past one
/// of these.
struct JsonLimits {
  int64_t depth = 0;
  int64_t values = 0;
  int64_t keys_per_object = std::numeric_limits<int64_t>::max();
  int64_t objects_per_list = std::numeric_limits<int64_t>::max();
};

/// What build_json throws for a text with more than `limit` `things`, such as "values".
struct JsonTooLarge : std::exception {
  JsonTooLarge(int64_t limit, std::string_view things) : limit(limit), things(things) {}

  int64_t limit;
  std::string_view things;
};

constexpr std::string_view kJsonLevels = "levels of nesting";

/// As Json::parse, and it throws the same; but it has limits, and its time is linear in the text.
/// The library's own searches an object for each new key, and copies all the values as it grows.
[[nodiscard]] Json build_json(std::string_view text, const JsonLimits& limits,
                              bool ignore_comments);

}  // namespace minnow
