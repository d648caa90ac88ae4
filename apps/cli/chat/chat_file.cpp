#include "cli/chat/chat_file.h"

#include <algorithm>
#include <system_error>

#include "api/messages.h"
#include "base/files.h"
#include "base/json.h"

namespace minnow::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFormat = "minnow-chat";
constexpr int kVersion = 1;

bool is_saved_chat(const Json& file) {
  return file.contains("format") && file["format"] == kFormat;
}

bool may_replace(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored) || fs::is_empty(path, ignored)) return true;
  try {
    return is_saved_chat(parse_json(read_text_file(path, kMaxChatBytes), path.string()));
  } catch (const Error&) {
    return false;
  }
}

Json messages_of(Json file, const fs::path& source, const Monitor& monitor) {
  if (file.is_array()) return file;
  if (is_saved_chat(file) && file["version"] != kVersion) {
    throw Error(ErrorCode::kUnsupported,
                "this chat was saved in version {} of the format, and this Minnow reads version {}",
                dump_json(file["version"]), kVersion);
  }
  if (!file.contains("messages") || !file["messages"].is_array()) {
    throw Error(
        ErrorCode::kInvalidArgument,
        R"(expected a saved chat, or an array such as [{{"role": "user", "content": "Hi"}}])");
  }
  for (const auto& entry : file.items()) {
    if (entry.key() == "messages" || is_saved_chat(file)) continue;
    monitor.warn(fmt::format("{}: \"{}\" is ignored", source.string(), entry.key()));
  }
  return std::move(file["messages"]);
}

/// A misspelt `content` would otherwise make an empty message.
void check_keys(const Json& messages) {
  for (size_t i = 0; i < messages.size(); ++i) {
    const Json& message = messages[i];
    const bool has_role = message.contains("role") && message["role"].is_string();
    if (has_role && (message.contains("content") || message.contains("tool_calls"))) continue;
    throw Error(ErrorCode::kInvalidArgument,
                R"(messages[{}] must be an object with a "role" and a "content")", i);
  }
}

}  // namespace

Json parse_messages(std::string_view text, const fs::path& source, const Monitor& monitor) {
  Json file = parse_json(text, source.string());
  try {
    Json messages = messages_of(std::move(file), source, monitor);
    check_keys(messages);
    api::embed_image_files(messages, source.parent_path());
    return messages;
  } catch (const Error& error) {
    throw error.within(source.string());
  }
}

Json read_messages(const fs::path& path, const Monitor& monitor) {
  return parse_messages(read_text_file(path, kMaxChatBytes), path, monitor);
}

void save_chat(const fs::path& path, const Json& messages) {
  if (!may_replace(path)) {
    throw Error(ErrorCode::kInvalidArgument,
                "{}: this file exists and is not a saved chat; choose another name", path.string());
  }
  const Json file = {{"format", kFormat}, {"version", kVersion}, {"messages", messages}};
  const std::string text = dump_json(file, 2) + "\n";
  if (std::ssize(text) > kMaxChatBytes) {
    throw Error(ErrorCode::kInvalidArgument, "{}: a chat of over {} MiB could not be loaded again",
                path.string(), kMaxChatBytes >> 20);
  }
  write_file(path, text);
}

bool is_system_message(const Json& message) {
  return message["role"] == "system" || message["role"] == "developer";
}

void set_system_message(Json& messages, const std::string& text) {
  messages.erase(messages.begin(),
                 std::find_if_not(messages.begin(), messages.end(), is_system_message));
  messages.insert(messages.begin(), Json{{"role", "system"}, {"content", text}});
}

}  // namespace minnow::cli
