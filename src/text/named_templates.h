#pragma once

#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace minnow::text {

/// The Jinja templates that transformers chooses between.
struct NamedTemplates {
  std::string chat;
  std::string tools;  // For requests with tools; empty if `chat` serves those too.
};

/// From a value of `chat_template`: one template, an object of them by name, or a list of {"name",
/// "template"}. It takes `default` and `tool_use`. Anything else throws kBadModel, naming `source`.
[[nodiscard]] NamedTemplates read_named_templates(const Json& stored, std::string_view source);

}  // namespace minnow::text
