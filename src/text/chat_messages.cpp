#include "text/chat_messages.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/ascii.h"
#include "base/json_value.h"
#include "base/spelling.h"
#include "base/utf8.h"
#include "text/jinja/limits.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"
#include "text/message.h"

namespace minnow::text {
namespace {

using jinja::Entries;
using jinja::fail;
using jinja::Items;
using jinja::Text;
using jinja::Value;

using Part = std::optional<Text>;  // Empty for an image.

/// A message on its way to the template.
struct Message {
  Role role = Role::kUnknown;
  std::vector<Part> parts;
  bool listed = false;  // Whether the content came as a list.
  Entries fields;       // All but the role and the content.
};

using MakeText = FunctionRef<Text(const std::string&)>;

Value convert(const Json& json, MakeText make_text, int& depth) {
  if (json.is_string()) return make_text(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  const bool beyond_int64 = json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX;
  if (json.is_number_float() || beyond_int64) return json.get<double>();
  if (json.is_number()) return json.get<int64_t>();
  if (!json.is_structured()) return Value::none();
  const jinja::DepthGuard guard(depth, kMaxJsonDepth);
  if (json.is_array()) {
    Items items;
    for (const Json& item : json) items.push_back(convert(item, make_text, depth));
    return items;
  }
  Entries entries;
  for (const auto& [key, item] : json.get_ref<const Json::object_t&>()) {
    entries.emplace_back(make_text(key), convert(item, make_text, depth));
  }
  return entries;
}

void require(bool holds, const Json* found, std::string_view field, std::string_view wanted) {
  if (holds) return;
  if (found == nullptr) fail("{} is missing; it must be {}", field, wanted);
  fail("{} must be {}, not {}", field, wanted, found->type_name());
}

void require_object(const Json& json, std::string_view field) {
  require(json.is_object(), &json, field, "an object");
}

const std::string& string_member(const Json& object, const char* key, std::string_view owner) {
  const Json* found = find_member(object, key);
  require(found != nullptr && found->is_string(), found, fmt::format("{}.{}", owner, key),
          "a string");
  return found->get_ref<const std::string&>();
}

Role read_role(const Json& message, std::string_view field) {
  if (const Role known = ChatMessage(message).role(); known != Role::kUnknown) return known;
  const std::string& role = string_member(message, "role", field);
  fail("{}.role is '{}'; it must be system, developer, user, assistant or tool", field,
       repair_utf8(role.substr(0, 40)));
}

/// Joins text parts; an image is left out.
Text joined_text(const std::vector<Part>& parts) {
  Items texts;
  for (const Part& part : parts) {
    if (part) texts.emplace_back(*part);
  }
  return texts.size() == 1 ? texts[0].text() : jinja::join(texts, Text("\n"));
}

/// Joins text parts likewise, with `marker` in the place of each image.
Text text_with_markers(const std::vector<Part>& parts, const Text& marker) {
  Items texts;
  bool after_text = false;
  for (const Part& part : parts) {
    if (after_text && part) texts.emplace_back(Text("\n"));
    texts.emplace_back(part ? *part : marker);
    after_text = part.has_value();
  }
  return jinja::join(texts, Text(""));
}

bool has_image(const Message& message) {
  return std::any_of(message.parts.begin(), message.parts.end(),
                     [](const Part& part) { return !part; });
}

/// Joins two messages' content, with a blank line where text meets text.
void append_content(Message& first, const Message& second) {
  auto next = second.parts.begin();
  if (first.parts.back() && *next) {
    Text& last = *first.parts.back();
    last = last + Text(last.empty() || (*next)->empty() ? "" : "\n\n") + **next;
    ++next;
  }
  first.parts.insert(first.parts.end(), next, second.parts.end());
}

class MessageReader {
 public:
  MessageReader(const Dialect& dialect, const jinja::Markup& markup)
      : dialect_(dialect), markup_(markup) {}

  Message read(const Json& json, const std::string& field) {
    require_object(json, field);
    Message message{.role = read_role(json, field)};
    from_assistant_ = message.role == Role::kAssistant;
    read_content(find_member(json, "content"), field + ".content", message);
    for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
      if (value.is_null() || key == "role" || key == "content") continue;
      if (is_misspelling(key, "content") && find_member(json, "content") == nullptr) {
        fail("{} has '{}', but no 'content'", field, repair_utf8(key));
      }
      if (value.is_binary()) {  // Minnow's own words, which no client's JSON can imitate.
        const std::string added(value.get_binary().begin(), value.get_binary().end());
        append_content(message, {.parts = {Text(added)}});
      } else if (key != "tool_calls") {
        message.fields.emplace_back(Text(repair_utf8(key), true), to_value(value, true));
      } else if (Value calls = read_calls(value, field + ".tool_calls"); calls.truth()) {
        message.fields.emplace_back(Text(key), std::move(calls));
      }
    }
    alias_reasoning(json, field, message);
    name_tool(message);
    if (message.role == Role::kTool && !dialect_.any_call_id) {
      const Value* id = jinja::find_entry(message.fields, "tool_call_id");
      jinja::set_entry(message.fields, Text("tool_call_id"), short_id(id ? *id : Value()));
    }
    return message;
  }

 private:
  /// The model must see the tags that it wrote as the same tokens again. Anybody else's are text.
  [[nodiscard]] Text message_text(const std::string& bytes) const {
    const std::string text = repair_utf8(bytes);
    return from_assistant_ ? markup_.own_text(text) : Text(text, true);
  }

  void read_content(const Json* content, const std::string& field, Message& message) const {
    if (content != nullptr && content->is_string()) {
      message.parts.push_back(read_part(*content, field, message.role));
    } else if (content != nullptr) {
      require(content->is_array(), content, field, "a string or a list of parts");
      message.listed = true;
      for (size_t i = 0; i < content->size(); ++i) {
        message.parts.push_back(
            read_part((*content)[i], fmt::format("{}[{}]", field, i), message.role));
      }
    }
    if (message.parts.empty()) message.parts.emplace_back(Text());
  }

  [[nodiscard]] Part read_part(const Json& part, const std::string& field, Role role) const {
    if (part.is_string()) return message_text(part.get_ref<const std::string&>());
    require_object(part, field);
    const MessagePart typed(part);
    if (typed.kind() == MessagePart::Kind::kText) {
      return message_text(string_member(part, typed.text_key(), field));
    }
    const std::string& type = string_member(part, "type", field);
    if (typed.kind() != MessagePart::Kind::kImage) {
      fail("{}.type is '{}'; only text and images are supported", field,
           repair_utf8(type.substr(0, 40)));
    }
    if (!dialect_.images && dialect_.image_text.empty())
      fail("{} is an image, but this model's chat takes only text", field);
    if (role == Role::kSystem) fail("{} is an image, which a system message cannot hold", field);
    return std::nullopt;
  }

  [[nodiscard]] Value message_value(const Json& json) const {
    int depth = 0;
    return convert(json, [this](const std::string& bytes) { return message_text(bytes); }, depth);
  }

  /// Arguments are the model's old output, which a client cannot mend, so none are refused. Those
  /// that are no object reach the template as they are, or as an empty dict.
  [[nodiscard]] Value read_arguments(const Json* given) const {
    Value arguments = given != nullptr ? message_value(*given) : Value();
    if (arguments.is_text() && !trimmed(arguments.text().view()).empty()) {
      if (!dialect_.mapped_arguments) return arguments;
      try {
        arguments = message_value(parse_json(arguments.text().view(), "arguments"));
      } catch (const Error&) {
        return Entries();
      }
    }
    if (!arguments.is_dict()) arguments = Entries();
    return dialect_.mapped_arguments ? arguments : jinja::to_json(arguments, {});
  }

  /// Nine letters and digits that stand for `id`. Ids are numbered as they come, so a chat that
  /// goes on keeps them.
  Value short_id(const Value& id) {
    constexpr size_t kSize = 9;
    const std::string given(jinja::to_text(id).view());
    const bool plain = !jinja::any_character(
        given, [](char32_t code) { return !jinja::is_letter(code) && !jinja::is_digit(code); });
    if (id.is_text() && plain && given.size() == kSize && jinja::count_characters(given) == kSize) {
      return id;
    }
    const size_t number = id_numbers_.emplace(given, id_numbers_.size() + 1).first->second;
    return Text(fmt::format("id{:07}", number));
  }

  /// A call may also come flat, with `name` and `arguments` beside its `id`.
  Value read_call(const Json& call, std::string field) {
    require_object(call, field);
    const Json* nested = find_member(call, "function");
    if (nested != nullptr) require_object(*nested, field += ".function");
    const Json& function = nested != nullptr ? *nested : call;
    const Text name(repair_utf8(string_member(function, "name", field)), true);
    Entries entries;
    Value id;
    if (const Json* given = find_member(call, "id")) {
      id = to_value(*given, true);
      call_names_[std::string(jinja::to_text(id).view())] = name;
    }
    if (!dialect_.any_call_id) id = short_id(id);
    if (!id.is_undefined()) entries.emplace_back(Text("id"), id);
    entries.emplace_back(Text("type"), Text("function"));
    const Value arguments = read_arguments(find_member(function, "arguments"));
    entries.emplace_back(Text("function"),
                         Entries{{Text("name"), name}, {Text("arguments"), arguments}});
    return entries;
  }

  Value read_calls(const Json& calls, const std::string& field) {
    require(calls.is_array(), &calls, field, "a list");
    Items items;
    for (size_t i = 0; i < calls.size(); ++i) {
      items.push_back(read_call(calls[i], fmt::format("{}[{}]", field, i)));
    }
    return items;
  }

  /// Clients and templates use three names for an assistant's reasoning.
  void alias_reasoning(const Json& json, const std::string& field, Message& message) const {
    const char* key = ChatMessage(json).reasoning_key();
    if (key == nullptr) return;
    const Text reasoning = message_text(string_member(json, key, field));
    jinja::set_entry(message.fields, Text("reasoning_content"), reasoning);
    jinja::set_entry(message.fields, Text("thinking"), reasoning);
  }

  void name_tool(Message& message) const {
    const Value* id = jinja::find_entry(message.fields, "tool_call_id");
    if (id == nullptr || jinja::find_entry(message.fields, "name") != nullptr) return;
    const auto call = call_names_.find(std::string(jinja::to_text(*id).view()));
    if (call != call_names_.end()) message.fields.emplace_back(Text("name"), call->second);
  }

  const Dialect& dialect_;
  const jinja::Markup& markup_;
  bool from_assistant_ = false;             // Of the message that is being read.
  std::map<std::string, Text> call_names_;  // By id.
  std::map<std::string, size_t> id_numbers_;
};

/// Merges the system messages at the start. One that the template cannot show where it stands
/// becomes the user's, and joins the user's turns on either side of it.
std::vector<Message> place_system_messages(std::vector<Message> messages, const Dialect& dialect) {
  std::vector<Message> placed;
  bool after_demoted = false;
  for (Message& message : messages) {
    const bool system = message.role == Role::kSystem;
    const bool leading = placed.empty() || (placed.size() == 1 && placed[0].role == Role::kSystem);
    const bool demoted = system && !(leading ? dialect.system : dialect.later_system);
    if (demoted) message.role = Role::kUser;
    const bool joins = (system && leading) || demoted || after_demoted;
    if (joins && !placed.empty() && placed.back().role == message.role) {
      append_content(placed.back(), message);
    } else {
      placed.push_back(std::move(message));
    }
    after_demoted = demoted;
  }
  return placed;
}

/// Puts an empty message of the user's before the first turn, if the chat has turns but none such.
void supply_user(std::vector<Message>& chat) {
  const auto first = std::ranges::find_if(
      chat, [](const Message& message) { return message.role != Role::kSystem; });
  if (first == chat.end() || std::ranges::count(chat, Role::kUser, &Message::role) > 0) return;
  chat.insert(first, {.role = Role::kUser, .parts = {Text()}});
}

Json nested_tools(Json tools) {
  for (Json& tool : tools) {
    if (find_member(tool, "function") != nullptr) continue;
    tool.erase("type");
    tool = {{"type", "function"}, {"function", tool}};
  }
  return tools;
}

/// Supplies the members of a tool that the API lets a client leave out.
Json completed_tools(Json tools) {
  for (Json& tool : tools) {
    Json& function = find_member(tool, "function") != nullptr ? tool["function"] : tool;
    if (find_member(function, "description") == nullptr) function["description"] = "";
    Json& parameters = function["parameters"];
    if (parameters.empty()) parameters = {{"type", "object"}};
    if (parameters.is_object()) parameters.emplace("properties", Json::object());
  }
  return tools;
}

/// The content as a list of the reasoning and the text; nothing unless the template needs it so.
std::optional<Items> reasoning_as_part(const Message& message, const Dialect& dialect) {
  if (dialect.reasoning_key || message.role != Role::kAssistant) return std::nullopt;
  const Value* reasoning = jinja::find_entry(message.fields, "reasoning_content");
  if (reasoning == nullptr || !reasoning->truth() || has_image(message)) return std::nullopt;
  Items parts;
  parts.emplace_back(Entries{{Text("type"), Text("thinking")}, {Text("thinking"), *reasoning}});
  parts.emplace_back(
      Entries{{Text("type"), Text("text")}, {Text("text"), joined_text(message.parts)}});
  return parts;
}

Value content_value(const Message& message, const Dialect& dialect) {
  if (std::optional<Items> parts = reasoning_as_part(message, dialect)) return *std::move(parts);
  if (!dialect.images && has_image(message)) {
    return text_with_markers(message.parts, Text(std::string(dialect.image_text)));
  }
  const bool keeps_list = message.listed && message.role == Role::kUser && dialect.listed_content;
  if (dialect.text_content && !keeps_list && !has_image(message)) return joined_text(message.parts);
  Items parts;
  for (const Part& part : message.parts) {
    Entries entries{{Text("type"), Text(part ? "text" : "image")}};
    if (part) entries.emplace_back(Text("text"), *part);
    parts.emplace_back(std::move(entries));
  }
  return parts;
}

}  // namespace

Value to_value(const Json& json, bool literal) {
  int depth = 0;
  return convert(
      json, [literal](const std::string& bytes) { return Text(repair_utf8(bytes), literal); },
      depth);
}

Value normalise_messages(const Json& messages, const Dialect& dialect, const jinja::Markup& markup,
                         std::string_view final_suffix) {
  require(messages.is_array(), &messages, "messages", "a list");
  if (messages.empty()) fail("messages is empty; it must hold at least one message");
  MessageReader reader(dialect, markup);
  std::vector<Message> chat;
  chat.reserve(messages.size());
  for (size_t i = 0; i < messages.size(); ++i) {
    chat.push_back(reader.read(messages[i], fmt::format("messages[{}]", i)));
  }
  if (!final_suffix.empty()) {
    Part& last = chat.back().parts.back();
    if (!last) fail("messages[{}] ends with an image, so it cannot be continued", chat.size() - 1);
    last = *last + Text(final_suffix);
  }
  if (!dialect.no_user) supply_user(chat);
  Items items;
  for (const Message& message : place_system_messages(std::move(chat), dialect)) {
    // The role is one of four words, so it need not be literal, and can be part of a control token.
    Entries entries{{Text("role"), Text(role_name(message.role))},
                    {Text("content"), content_value(message, dialect)}};
    entries.insert(entries.end(), message.fields.begin(), message.fields.end());
    items.emplace_back(std::move(entries));
  }
  return items;
}

Value normalise_tools(const Json& tools, const Dialect& dialect) {
  if (tools.is_null() || (tools.is_array() && tools.empty())) {
    return dialect.no_tools ? Value::none() : Value(Items());
  }
  require(tools.is_array(), &tools, "tools", "a list");
  for (size_t i = 0; i < tools.size(); ++i) {
    std::string field = fmt::format("tools[{}]", i);
    require_object(tools[i], field);
    const Json* function = find_member(tools[i], "function");
    if (function != nullptr) require_object(*function, field += ".function");
    string_member(function != nullptr ? *function : tools[i], "name", field);
  }
  if (dialect.bare_tools && dialect.flat_tools) return to_value(tools, true);
  Json shown = dialect.flat_tools ? tools : nested_tools(tools);
  if (!dialect.bare_tools) shown = completed_tools(std::move(shown));
  return to_value(shown, true);
}

}  // namespace minnow::text
