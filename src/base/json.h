#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json_fwd.h"

namespace minnow {

constexpr int kMaxJsonDepth = 128;
constexpr int64_t kMaxJsonValues = 1'000'000;

/// Parses UTF-8 JSON, allowing comments and trailing commas, as files edited by hand have. A fault
/// throws `code`, with `source` and the line and column. Values cost far more memory than their
/// text, so it stops at the first past `max_values`.
[[nodiscard]] Json parse_json(std::string_view text, std::string_view source,
                              ErrorCode code = ErrorCode::kInvalidArgument,
                              int64_t max_values = kMaxJsonValues);

/// Reads a JSON file of up to 256 MiB, in UTF-8 or with a byte-order mark.
[[nodiscard]] Json read_json_file(const std::filesystem::path& path,
                                  ErrorCode code = ErrorCode::kInvalidArgument);

/// Unlike Json::dump it never throws: malformed UTF-8 becomes U+FFFD. `indent` -1 is compact.
[[nodiscard]] std::string dump_json(const Json& value, int indent = -1);

}  // namespace minnow
