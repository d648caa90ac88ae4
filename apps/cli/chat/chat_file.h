#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/monitor.h"

namespace minnow::cli {

constexpr int64_t kMaxChatBytes = int64_t{1} << 30;
constexpr int64_t kMaxChatValues = 500'000;

struct SavedChat {
  Json messages = Json::array();
  std::map<std::string, std::string> settings;  // What /set has changed, as it was typed.
};

/// Reads a saved chat, an array of messages, or an object with such an array under
/// `messages`. Pictures named by path are read, relative to `source`, and embedded.
[[nodiscard]] SavedChat parse_chat(std::string_view text, const std::filesystem::path& source,
                                   const Monitor& monitor);

[[nodiscard]] SavedChat read_chat(const std::filesystem::path& path, const Monitor& monitor);

/// The files that a chat was loaded from or saved to, which it may replace without being told to.
class ChatOrigin {
 public:
  /// Notes the file as it is at this moment.
  void remember(const std::filesystem::path& path);

  /// For a file that holds a saved chat. Throws if that is another chat, or if something else has
  /// written to it since.
  void check_may_replace(const std::filesystem::path& path) const;

 private:
  std::map<std::filesystem::path, std::filesystem::file_time_type> written_;  // By canonical path.
};

/// Writes atomically, for the owner alone to read. It refuses to replace a file that is no saved
/// chat. With an `origin`, it replaces only a chat that the origin allows it to.
void save_chat(const std::filesystem::path& path, const SavedChat& chat,
               const ChatOrigin* origin = nullptr);

/// How many system messages open the chat.
[[nodiscard]] size_t count_system_messages(const Json& messages);

void remove_system_messages(Json& messages);

/// Puts `text` in their place.
void set_system_message(Json& messages, const std::string& text);

}  // namespace minnow::cli
