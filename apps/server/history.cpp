#include "server/history.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/utf8.h"
#include "engine/image_files.h"
#include "engine/messages.h"

namespace minnow::server {
namespace {

constexpr std::string_view kBillingHeader = "x-anthropic-billing-header:";

constexpr auto kOpaqueKeys = std::to_array<std::string_view>(
    {"type", "id", "call_id", "tool_use_id", "caller", "cache_control", "citations", "media_type",
     "encrypted_content", "encrypted_stdout", "signature"});
// Their values need no label.
constexpr auto kTextKeys = std::to_array<std::string_view>({"", "text", "content", "data"});

Json make_note(std::string_view what) {
  return make_text_part(fmt::format("[Left out: {}, which this model cannot read.]", what));
}

void write_readable(const Json& value, std::string_view key, std::string& text) {
  if (value.is_object()) {
    if (value.contains("type") && value["type"] == "base64") return;
    for (const auto& [name, member] : value.get_ref<const Json::object_t&>()) {
      if (std::ranges::count(kOpaqueKeys, name) == 0) write_readable(member, name, text);
    }
  } else if (value.is_array()) {
    for (const Json& item : value) write_readable(item, key, text);
  } else if (!value.is_null()) {
    const std::string said = value.is_string() ? value.get<std::string>() : dump_json(value);
    if (said.empty() || (key.ends_with("url") && image::is_data_url(said))) return;
    if (!text.empty()) text += '\n';
    text += std::ranges::count(kTextKeys, key) > 0 ? said : fmt::format("{:.60}: {}", key, said);
  }
}

/// Returns whether the line was all of the text.
bool drop_billing_line(Json& value) {
  if (!value.is_string()) return false;
  auto& text = value.get_ref<std::string&>();
  std::string_view rest = trimmed_start(text);
  if (lower_case(rest.substr(0, kBillingHeader.size())) != kBillingHeader) return false;
  rest.remove_prefix(kBillingHeader.size());
  // A proxy may join the next block to it with no line break, so it ends with its `name=value;`.
  size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
  const std::string_view line = rest.substr(0, end);
  for (size_t at = line.find_first_not_of(" \t"); at < line.size();
       at = line.find_first_not_of(" \t", end)) {
    const std::string_view pair = line.substr(at, line.find_first_of("; \t", at) - at);
    if (pair.find('=') == std::string_view::npos) break;
    end = std::min(at + pair.size() + 1, line.size());
  }
  text.erase(0, text.size() - trimmed_start(rest.substr(end)).size());
  return text.empty();
}

bool is_known_picture(std::string_view data_url) {
  try {
    (void)engine::measure_picture(image::data_url_bytes(data_url), "a tool's picture");
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Returns whether nothing is left of the message.
bool drop_billing_lines_of(Json& message) {
  if (!engine::is_system_message(message) || !message.contains("content")) return false;
  Json& content = message["content"];
  if (!content.is_array()) return drop_billing_line(content);
  Json kept = Json::array();
  for (Json& part : content) {
    if (!drop_billing_line(part.contains("text") ? part["text"] : part)) {
      kept.push_back(std::move(part));
    }
  }
  const bool emptied = kept.empty() && !content.empty();
  content = std::move(kept);
  return emptied;
}

}  // namespace

Json make_text_part(const std::string& text) { return {{"type", "text"}, {"text", text}}; }

Json make_image_part(const std::string& url) {
  return {{"type", "image_url"}, {"image_url", {{"url", url}}}};
}

Json make_unreadable_part(const Field& part, std::string_view what, Origin origin) {
  if (origin == Origin::kTool) return make_note(what);
  part.refuse(fmt::format("is {}, which this server cannot read; send text or a picture", what));
}

Json make_file_part(const Field& part, const Field& data, const Field& title, Origin origin) {
  if (!data) return make_unreadable_part(part, "a file stored elsewhere", origin);
  std::string bytes;
  try {
    const std::string& encoded = data.text();
    bytes = image::is_data_url(encoded) ? image::data_url_bytes(encoded)
                                        : image::decode_base64(encoded);
    if (bytes.starts_with("%PDF-")) return make_unreadable_part(part, "a PDF", origin);
    bytes = decode_text(std::move(bytes));
  } catch (const Error&) {
    return make_unreadable_part(part, "a file that is not Unicode text in base64", origin);
  }
  return make_text_part(title ? fmt::format("title: {}\n{}", title.text(), bytes) : bytes);
}

Json make_tool_call(const std::string& id, const std::string& name, Json arguments) {
  if (arguments.is_null()) arguments = Json::object();
  if (!arguments.is_object() && !arguments.is_string()) arguments = dump_json(arguments);
  return {{"id", id},
          {"type", "function"},
          {"function", {{"name", name}, {"arguments", std::move(arguments)}}}};
}

Json make_tool_result(const std::string& id, Json content) {
  return {{"role", "tool"}, {"tool_call_id", id}, {"content", std::move(content)}};
}

void mark_as_failed(Json& result) {
  const std::string notice = "Error: the tool failed.";
  Json& content = result["content"];
  if (content.is_string()) content = Json::array({make_text_part(content.get<std::string>())});
  content.insert(content.begin(), make_text_part(notice));
}

std::string readable_text(const Json& result) {
  std::string text;
  write_readable(result, "", text);
  return text;
}

void drop_billing_lines(Json& messages) {
  Json kept = Json::array();
  for (Json& message : messages) {
    if (!drop_billing_lines_of(message)) kept.push_back(std::move(message));
  }
  messages = std::move(kept);
}

void drop_unseen_pictures(Json& messages, bool sees_images) {
  const Json::json_pointer url("/image_url/url");
  for (Json& message : messages) {
    const engine::ChatMessage typed(message);
    if (typed.role() != engine::Role::kTool || typed.parts().empty()) continue;
    for (Json& part : message["content"]) {
      if (!part.contains(url) || !part[url].is_string()) continue;
      const auto& source = part[url].get_ref<const std::string&>();
      if (!image::is_data_url(source)) {
        part = make_note("a picture's URL");
      } else if (!sees_images || !is_known_picture(source)) {
        part = make_note("a picture");
      }
    }
  }
}

}  // namespace minnow::server
