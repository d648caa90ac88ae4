#include "text/named_templates.h"

#include "base/json.h"

namespace minnow::text {
namespace {

/// Empty if there is none.
std::string template_named(const Json& stored, const char* name) {
  const auto text_at = [](const Json& holder, const char* key) {
    return holder.contains(key) && holder[key].is_string() ? holder[key].get<std::string>() : "";
  };
  if (stored.is_object()) return text_at(stored, name);
  for (const Json& entry : stored) {
    if (text_at(entry, "name") == name) return text_at(entry, "template");
  }
  return "";
}

}  // namespace

NamedTemplates read_named_templates(const Json& stored, std::string_view source) {
  if (stored.is_string()) return {.chat = stored.get<std::string>()};
  if (!stored.is_structured()) {
    throw Error(ErrorCode::kBadModel, "{} must be of type string, or list named templates, not {}",
                source, stored.type_name());
  }
  NamedTemplates found{template_named(stored, "default"), template_named(stored, "tool_use")};
  if (found.chat.empty()) found.chat = found.tools;
  if (found.chat.empty()) {
    throw Error(ErrorCode::kBadModel, "{} has no template named 'default'", source);
  }
  return found;
}

}  // namespace minnow::text
