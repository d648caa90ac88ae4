#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/chat/chat_file.h"
#include "cli/console.h"
#include "engine/chat_model.h"

namespace minnow::cli {

struct ChatStart {
  std::string model;  // As the user typed it.
  SavedChat chat;
  std::filesystem::path file;           // Where that came from; empty for a new one.
  std::vector<std::string> image_urls;  // These go with the first message typed.
  std::string encoding;                 // Of attached text that is not UTF-8.
};

/// Chats on the terminal until the user leaves. Each turn is `request`, with what /set has changed,
/// and with the chat so far as its input.
void chat(engine::ChatModel& model, const engine::ChatRequest& request, ChatStart start,
          Console& console);

}  // namespace minnow::cli
