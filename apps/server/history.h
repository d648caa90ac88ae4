#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json.h"
#include "server/body.h"

// Pieces of a chat in the form of OpenAI's chat completions, which every API's history comes to.

namespace minnow::server {

/// Who supplied a part. What a user sends and no model can read is refused. From a tool it becomes
/// a note, because an agent would send it again on every later turn.
enum class Origin : uint8_t { kUser, kTool };

[[nodiscard]] Json make_text_part(const std::string& text);
[[nodiscard]] Json make_image_part(const std::string& url);
/// `what` is such as "audio".
[[nodiscard]] Json make_unreadable_part(const Field& part, std::string_view what, Origin origin);
/// Of a file of text, which `data` holds as base64 or a data: URL. Any other is unreadable.
[[nodiscard]] Json make_file_part(const Field& part, const Field& data, const Field& title,
                                  Origin origin);

/// `arguments` are a model's old output, so they may be anything.
[[nodiscard]] Json make_tool_call(const std::string& id, const std::string& name, Json arguments);
[[nodiscard]] Json make_tool_result(const std::string& id, Json content);
/// Templates have no field for it, so the result's text says so.
void mark_as_failed(Json& result);

/// What a structured result says, as lines of "name: value", without its ids and sealed data.
[[nodiscard]] std::string readable_text(const Json& result);

/// Takes Claude Code's billing line off system text. It changes with each request, so it would
/// keep the whole chat from being found in the cache.
void drop_billing_lines(Json& messages);

/// Replaces with a note each picture in a tool's result that the model cannot be shown.
void drop_unseen_pictures(Json& messages, bool sees_images);

}  // namespace minnow::server
