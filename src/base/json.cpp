#include "base/json.h"

#include <algorithm>
#include <vector>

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

struct JsonOutline {
  int depth = 0;
  int64_t values = 0;  // An empty list or object counts twice.
  std::vector<size_t> trailing_commas;
};

// It stops as soon as there are more than `max_values`.
JsonOutline outline_of(std::string_view text, int64_t max_values) {
  JsonOutline outline;
  int depth = 0;
  size_t comma = std::string::npos;  // A comma after a value, with nothing after it yet.
  bool after_value = false;
  for (size_t at = 0; at < text.size() && outline.values <= max_values;
       at = skip_opaque(text, at) + 1) {
    const char next = text[at];
    if (next == ' ' || next == '\n' || next == '\r' || next == '\t' || next == '/') continue;
    if (next == '[' || next == '{') outline.depth = std::max(outline.depth, ++depth);
    if (next == ']' || next == '}') {
      --depth;
      if (comma != std::string::npos) outline.trailing_commas.push_back(comma);
    }
    comma = next == ',' && after_value ? at : std::string::npos;
    after_value = next != ',' && next != '[' && next != '{';
    if (!after_value) ++outline.values;
  }
  return outline;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view source, ErrorCode code,
                int64_t max_values) {
  const JsonOutline outline = outline_of(text, max_values);
  if (outline.depth > kMaxJsonDepth) {
    throw Error(code, "{}: the JSON is nested more than {} deep", source, kMaxJsonDepth);
  }
  if (outline.values > max_values) {
    throw Error(code, "{}: the JSON has more than the limit of {} values", source, max_values);
  }
  // Trailing commas become spaces, so that an error's line and column hold.
  std::string tidied;
  if (!outline.trailing_commas.empty()) {
    tidied = text;
    for (const size_t comma : outline.trailing_commas) tidied[comma] = ' ';
    text = tidied;
  }
  try {
    return build_json(text, /*ignore_comments=*/true);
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
