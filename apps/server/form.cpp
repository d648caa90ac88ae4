#include "server/form.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/beast/http/rfc7230.hpp>
#include <optional>
#include <set>
#include <string>

#include "base/ascii.h"
#include "base/json.h"
#include "base/line_ends.h"
#include "base/utf8.h"
#include "engine/messages.h"
#include "server/body.h"
#include "server/refusal.h"

namespace minnow::server {
namespace {

constexpr std::string_view kAlwaysText = " prompt negative_prompt model user cache_salt ";
// A part is a file if it has a file's name, and some clients give none with these.
constexpr std::string_view kAlwaysFiles = " image images init_image mask ";
constexpr std::string_view kLineEnd = "\r\n";
constexpr size_t kMaxSpeltValueBytes = 16 << 10;
constexpr size_t kMaxSpeltFormBytes = 256 << 10;  // JSON takes far more memory than its text.

Refusal bad_form(std::string_view reason) {
  return {400, fmt::format("the body is not a valid form: {}", reason)};
}

// Of a header such as `form-data; name="image"`.
std::optional<std::string> header_parameter(std::string_view header, std::string_view name) {
  const std::string_view list = header.substr(std::min(header.find(';'), header.size()));
  for (const auto& [key, value] : boost::beast::http::param_list(list)) {
    if (lower_case(key) == name) return std::string(value);
  }
  return std::nullopt;
}

// Empty if the part's headers have none.
std::string_view disposition_in(std::string_view headers) {
  constexpr std::string_view kName = "\r\ncontent-disposition:";
  const size_t at = lower_case(headers).find(kName);
  if (at == std::string::npos) return {};
  headers.remove_prefix(at + kName.size());
  return headers.substr(0, headers.find(kLineEnd));
}

// `spelt_bytes` counts the form's text that has been read as JSON.
Json part_value(const std::string& name, bool has_file_name, std::string_view content,
                size_t& spelt_bytes) {
  // Browsers send each line end of a text as CR LF.
  if (is_among(name, kAlwaysText)) return with_line_feeds(repair_utf8(content));
  if (content.empty()) return nullptr;  // As browsers send a field that was left blank.
  if (has_file_name || (is_among(name, kAlwaysFiles) && !is_valid_utf8(content))) {
    return image::make_data_url("application/octet-stream", content);
  }
  const std::string word = lower_case(content.substr(0, 6));
  if (word == "true" || word == "false") return word == "true";
  if (content.size() <= kMaxSpeltValueBytes) {
    spelt_bytes += content.size();
    if (spelt_bytes > kMaxSpeltFormBytes) throw bad_form("its settings take over 256 KiB");
    try {
      const char* zero = content.starts_with('.') ? "0" : "";
      return parse_body(fmt::format("{{\"value\":{}{}}}", zero, content))["value"];
    } catch (const Refusal&) {
      return repair_utf8(content);
    }
  }
  return repair_utf8(content);
}

// `part` begins with the line end after its boundary.
void add_part(std::string_view part, Json& fields, std::set<std::string>& lists,
              size_t& spelt_bytes) {
  const size_t blank_line = part.find("\r\n\r\n");
  if (blank_line == std::string_view::npos) throw bad_form("a part's headers have no end");
  const std::string_view disposition = disposition_in(part.substr(0, blank_line));
  std::string name = repair_utf8(header_parameter(disposition, "name").value_or(""));
  if (name.empty()) throw bad_form("a part has no name");
  const bool is_item = name.ends_with("[]");
  if (is_item) name.resize(name.size() - 2);
  Json value = part_value(name, header_parameter(disposition, "filename").has_value(),
                          part.substr(blank_line + 4), spelt_bytes);
  if (value.is_null()) return;
  if (!is_item && !fields.contains(name)) {
    fields[name] = std::move(value);
    return;
  }
  if (lists.insert(name).second) {
    Json list = Json::array();
    if (fields.contains(name)) list.push_back(std::move(fields[name]));
    fields[name] = std::move(list);
  }
  fields[name].push_back(std::move(value));
}

}  // namespace

bool is_form(std::string_view content_type) {
  return lower_case(trimmed(content_type.substr(0, content_type.find(';')))) ==
         "multipart/form-data";
}

Json parse_form(std::string_view content_type, std::string_view body) {
  const std::string boundary = header_parameter(content_type, "boundary").value_or("");
  if (boundary.empty()) throw bad_form("its Content-Type names no boundary");
  const std::string divider = "\r\n--" + boundary;
  const std::string_view opening = std::string_view(divider).substr(kLineEnd.size());
  // The first divider needs no line end before it.
  const size_t first = body.starts_with(opening) ? 0 : body.find(divider);
  if (first == std::string_view::npos) throw bad_form("its boundary does not occur in it");
  body.remove_prefix(first + (body.starts_with(opening) ? opening.size() : divider.size()));

  Json fields = Json::object();
  std::set<std::string> lists;
  size_t spelt_bytes = 0;
  for (int parts = 1; !body.starts_with("--"); ++parts) {
    if (parts > kMaxFormParts) throw bad_form(fmt::format("it has over {} parts", kMaxFormParts));
    const size_t end = body.find(divider);
    if (end == std::string_view::npos) throw bad_form("it ends before its closing boundary");
    add_part(body.substr(0, end), fields, lists, spelt_bytes);
    body.remove_prefix(end + divider.size());
  }
  return fields;
}

}  // namespace minnow::server
