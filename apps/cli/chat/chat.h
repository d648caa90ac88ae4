#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "cli/console.h"
#include "engine/structured.h"
#include "llm/conversation.h"

namespace minnow::cli {

/// Chats on the terminal until the user leaves. It starts from `messages`, with `image_urls`
/// attached to the first message typed.
void chat(llm::Conversation& conversation, const llm::ReplyOptions& options,
          const engine::OutputPlan& plan, Json messages, std::vector<std::string> image_urls,
          Console& console);

}  // namespace minnow::cli
