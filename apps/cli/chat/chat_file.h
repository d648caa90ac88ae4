#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "base/monitor.h"

namespace minnow::cli {

constexpr int64_t kMaxChatBytes = int64_t{1} << 30;
constexpr int64_t kMaxChatValues = 500'000;

/// The messages of a saved chat, of an array of messages, or of an object with such an array under
/// `messages`. Pictures named by path are read, relative to `source`, and embedded.
[[nodiscard]] Json parse_messages(std::string_view text, const std::filesystem::path& source,
                                  const Monitor& monitor);

[[nodiscard]] Json read_messages(const std::filesystem::path& path, const Monitor& monitor);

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
void save_chat(const std::filesystem::path& path, const Json& messages,
               const ChatOrigin* origin = nullptr);

/// Puts `text` in place of the system messages that open the chat.
void set_system_message(Json& messages, const std::string& text);

}  // namespace minnow::cli
