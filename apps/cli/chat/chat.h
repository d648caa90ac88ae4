#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "cli/console.h"
#include "engine/chat_model.h"

namespace minnow::cli {

/// Chats on the terminal until the user leaves. It starts from `messages`, with `image_urls`
/// attached to the first message typed. Each turn is `request` with the chat so far as its input.
void chat(engine::ChatModel& model, const engine::ChatRequest& request, Json messages,
          std::vector<std::string> image_urls, Console& console);

}  // namespace minnow::cli
