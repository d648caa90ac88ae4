#pragma once

#include <string_view>

#include "base/json_fwd.h"
#include "text/jinja/markup.h"
#include "text/jinja/value.h"

// From chats as clients send them to what one template expects.

namespace minnow::text {

/// What a template copes with. The defaults change a chat least.
struct Dialect {
  bool text_content = true;    // A message's content as a string.
  bool listed_content = true;  // A user's content as a list of parts.
  bool images = true;
  std::string_view image_text;   // As in RenderOptions.
  bool system = true;            // A system message at the start.
  bool later_system = true;      // One anywhere else.
  bool mapped_arguments = true;  // A call's arguments as a dict, and not only as JSON text.
  bool any_call_id = true;       // Mistral's take only nine letters or digits.
  bool no_user = true;           // Calls and results in a chat with no message of the user's.
  bool no_tools = true;          // None for `tools`, and not only a list.
  bool reasoning_key = true;     // Reasoning beside the content, and not only as its first part.
  bool bare_tools = true;        // A tool with no description or parameters.
  bool flat_tools = true;        // A tool whose members are not under `function`.
};

/// With `literal`, every string and key is marked as having come from the chat.
[[nodiscard]] jinja::Value to_value(const Json& json, bool literal);

/// The `messages` variable. `final_suffix` is added to the last message's text. Throws
/// kInvalidArgument, naming the field.
[[nodiscard]] jinja::Value normalise_messages(const Json& messages, const Dialect& dialect,
                                              const jinja::Markup& markup,
                                              std::string_view final_suffix = {});

/// The `tools` variable: None if there are none, unless the template needs a list.
[[nodiscard]] jinja::Value normalise_tools(const Json& tools, const Dialect& dialect);

}  // namespace minnow::text
