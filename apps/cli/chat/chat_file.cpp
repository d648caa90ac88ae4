#include "cli/chat/chat_file.h"

#include <algorithm>
#include <array>
#include <system_error>

#include "base/files.h"
#include "base/json.h"
#include "engine/messages.h"

namespace minnow::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFormat = "minnow-chat";
constexpr int kVersion = 1;

bool is_saved_chat(const Json& file) {
  return file.contains("format") && file["format"] == kFormat;
}

bool holds_nothing(const fs::path& path) {
  std::error_code ignored;
  return !fs::is_regular_file(path, ignored) || fs::is_empty(path, ignored);
}

bool holds_saved_chat(const fs::path& path) {
  try {
    return is_saved_chat(parse_json(read_text_file(path, kMaxChatBytes), path.string()));
  } catch (const Error&) {
    return false;
  }
}

// The keys of a request that would change its answer.
constexpr std::array kRequestKeys = std::to_array<std::string_view>({"system",
                                                                     "instructions",
                                                                     "tools",
                                                                     "functions",
                                                                     "tool_choice",
                                                                     "response_format",
                                                                     "temperature",
                                                                     "top_k",
                                                                     "top_p",
                                                                     "min_p",
                                                                     "seed",
                                                                     "stop",
                                                                     "stop_sequences",
                                                                     "max_tokens",
                                                                     "max_completion_tokens",
                                                                     "presence_penalty",
                                                                     "frequency_penalty",
                                                                     "repetition_penalty",
                                                                     "repeat_penalty",
                                                                     "logit_bias",
                                                                     "thinking",
                                                                     "enable_thinking",
                                                                     "thinking_budget",
                                                                     "reasoning_effort",
                                                                     "chat_template_kwargs"});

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
    if (std::ranges::count(kRequestKeys, entry.key()) > 0 && !entry.value().empty()) {
      throw Error(ErrorCode::kInvalidArgument,
                  "\"{}\" would change the answer, but only messages are read from this file; "
                  "remove it and use a flag, or send the request to `minnow serve`",
                  entry.key());
    }
    monitor.warn(fmt::format("{}: \"{}\" is ignored", source.string(), entry.key()));
  }
  return std::move(file["messages"]);
}

std::map<std::string, std::string> settings_of(const Json& file) {
  std::map<std::string, std::string> settings;
  if (!is_saved_chat(file) || !file.contains("settings")) return settings;
  for (const auto& [name, value] : file["settings"].items()) {
    settings[name] = value.is_string() ? value.get<std::string>() : dump_json(value);
  }
  return settings;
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

SavedChat parse_chat(std::string_view text, const fs::path& source, const Monitor& monitor) {
  Json file = parse_json(text, source.string(), ErrorCode::kInvalidArgument, kMaxChatValues);
  try {
    SavedChat chat{.settings = settings_of(file)};
    chat.messages = messages_of(std::move(file), source, monitor);
    check_keys(chat.messages);
    engine::embed_image_files(chat.messages, source.parent_path());
    return chat;
  } catch (const Error& error) {
    throw error.within(source.string());
  }
}

SavedChat read_chat(const fs::path& path, const Monitor& monitor) {
  return parse_chat(read_text_file(path, kMaxChatBytes), path, monitor);
}

void save_chat(const fs::path& path, const SavedChat& chat, const ChatOrigin* origin) {
  if (!holds_nothing(path)) {
    if (!holds_saved_chat(path)) {
      throw Error(ErrorCode::kInvalidArgument,
                  "{}: this file exists and is not a saved chat; choose another name",
                  path.string());
    }
    if (origin != nullptr) origin->check_may_replace(path);
  }
  Json file = {{"format", kFormat}, {"version", kVersion}, {"messages", chat.messages}};
  if (!chat.settings.empty()) file["settings"] = chat.settings;
  engine::remove_picture_metadata(file["messages"]);
  const std::string text = dump_json(file, 2) + "\n";
  if (std::ssize(text) > kMaxChatBytes) {
    throw Error(ErrorCode::kInvalidArgument, "{}: a chat of over {} MiB could not be loaded again",
                path.string(), kMaxChatBytes >> 20);
  }
  write_file(path, text, FileAccess::kOwnerOnly);
}

void ChatOrigin::remember(const fs::path& path) {
  std::error_code ignored;
  written_[fs::canonical(path, ignored)] = fs::last_write_time(path, ignored);
}

void ChatOrigin::check_may_replace(const fs::path& path) const {
  std::error_code ignored;
  const auto known = written_.find(fs::canonical(path, ignored));
  const bool is_known = known != written_.end();
  if (is_known && known->second == fs::last_write_time(path, ignored)) return;
  throw Error(ErrorCode::kInvalidArgument,
              "{}: this file {}; /load opens it, and /save! replaces it", path.string(),
              is_known ? "has changed since this chat used it" : "exists, and holds another chat");
}

size_t count_system_messages(const Json& messages) {
  return std::find_if_not(messages.begin(), messages.end(), engine::is_system_message) -
         messages.begin();
}

void remove_system_messages(Json& messages) {
  messages.erase(messages.begin(),
                 std::find_if_not(messages.begin(), messages.end(), engine::is_system_message));
}

void set_system_message(Json& messages, const std::string& text) {
  remove_system_messages(messages);
  messages.insert(messages.begin(), engine::make_message(engine::Role::kSystem, text));
}

}  // namespace minnow::cli
