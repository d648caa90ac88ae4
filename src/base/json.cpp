#include "base/json.h"

#include <algorithm>

#include "base/files.h"
#include "base/json_builder.h"
#include "base/lfs_pointer.h"

namespace minnow {
namespace {

// The index of the last character of the string or comment that starts at `at`; else `at`.
size_t skip_opaque(std::string_view text, size_t at) {
  if (text[at] == '"') {
    for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    return at;
  }
  if (text.substr(at, 2) == "//") return std::min(text.find('\n', at), text.size());
  if (text.substr(at, 2) == "/*") return std::min(text.find("*/", at + 2), text.size()) + 1;
  return at;
}

// A copy with a space for each trailing comma, so that an error's line and column hold. It is empty
// if there is none.
std::string without_trailing_commas(std::string_view text) {
  std::string tidied;
  size_t comma = std::string::npos;  // A comma after a value, with nothing after it yet.
  bool after_value = false;
  for (size_t at = 0; at < text.size(); at = skip_opaque(text, at) + 1) {
    const char next = text[at];
    if (next == ' ' || next == '\n' || next == '\r' || next == '\t' || next == '/') continue;
    if ((next == ']' || next == '}') && comma != std::string::npos) {
      if (tidied.empty()) tidied = text;
      tidied[comma] = ' ';
    }
    comma = next == ',' && after_value ? at : std::string::npos;
    after_value = next != ',' && next != '[' && next != '{';
  }
  return tidied;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view source, ErrorCode code,
                int64_t max_values) {
  const std::string tidied = without_trailing_commas(text);
  try {
    return build_json(tidied.empty() ? text : tidied, {kMaxJsonDepth, max_values},
                      /*ignore_comments=*/true);
  } catch (const JsonTooLarge& excess) {
    if (excess.things == kJsonLevels) {
      throw Error(code, "{}: the JSON is nested more than {} deep", source, excess.limit);
    }
    throw Error(code, "{}: the JSON has more than the limit of {} {}", source, excess.limit,
                excess.things);
  } catch (const Json::exception& error) {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);  // The library's own error number.
    throw Error(code, "{}: not valid JSON: {}", source, reason.substr(0, 300));
  }
}

Json read_json_file(const std::filesystem::path& path, ErrorCode code) {
  if (code == ErrorCode::kBadModel) refuse_lfs_pointer(path);
  return parse_json(read_text_file(path, 256 << 20), path.string(), code);
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace minnow
