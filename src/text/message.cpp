#include "text/message.h"

#include <utility>

#include "base/json_value.h"

namespace minnow::text {
namespace {

std::string_view string_in(const Json& value) {
  return value.is_string() ? value.get_ref<const std::string&>() : std::string_view();
}

std::span<const Json> items_in(const Json& value) {
  if (!value.is_array()) return {};
  return value.get_ref<const Json::array_t&>();
}

Role role_named(std::string_view name) {
  if (name == "system" || name == "developer") return Role::kSystem;
  if (name == "user") return Role::kUser;
  if (name == "assistant") return Role::kAssistant;
  return name == "tool" || name == "function" || name == "ipython" ? Role::kTool : Role::kUnknown;
}

}  // namespace

std::string_view role_name(Role role) {
  constexpr std::string_view kNames[] = {"", "system", "user", "assistant", "tool"};
  return kNames[static_cast<int>(role)];
}

MessagePart::MessagePart(const Json& json) {
  std::string_view type = string_in(member_or_null(json, "type"));
  if (find_member(json, "type") == nullptr) {
    if (json.contains("image_url") || json.contains("image")) type = "image";
    if (json.is_string() || find_member(json, "text") != nullptr) type = "text";
  }
  if (type == "image" || type == "image_url" || type == "input_image") {
    kind_ = Kind::kImage;
  } else if (type == "text" || type == "input_text" || type == "output_text" || type == "refusal") {
    kind_ = Kind::kText;
    if (type == "refusal") text_key_ = "refusal";
    text_ = string_in(json.is_string() ? json : member_or_null(json, text_key_));
  }
}

MessageCall::MessageCall(const Json& json)
    : id(member_or_null(json, "id")),
      name(member_or_null(function_of(json), "name")),
      arguments(member_or_null(function_of(json), "arguments")) {}

ChatMessage::ChatMessage(const Json& json)
    : json_(&json),
      role_(role_named(string_in(member_or_null(json, "role")))),
      parts_(items_in(member_or_null(json, "content"))),
      calls_(items_in(member_or_null(json, "tool_calls"))) {}

std::string ChatMessage::text() const {
  std::string whole(string_in(member_or_null(*json_, "content")));
  for (const Json& part : parts_) whole += MessagePart(part).text();
  return whole;
}

const Json& ChatMessage::call_id() const { return member_or_null(*json_, "tool_call_id"); }

const char* ChatMessage::reasoning_key() const {
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    if (find_member(*json_, key) != nullptr) return key;
  }
  return nullptr;
}

bool is_system_message(const Json& message) { return ChatMessage(message).role() == Role::kSystem; }

Json make_message(Role role, Json content) {
  return {{"role", role_name(role)}, {"content", std::move(content)}};
}

const Json& function_of(const Json& entry) {
  const Json& nested = member_or_null(entry, "function");
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it is a view.
  return nested.is_object() ? nested : entry;
}

}  // namespace minnow::text
