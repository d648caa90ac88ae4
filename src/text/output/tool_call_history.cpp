#include "text/output/tool_call_history.h"

#include <algorithm>
#include <map>
#include <utility>

#include <span>
#include "base/json_value.h"
#include "text/message.h"

namespace minnow::text {
namespace {

bool is_blank(const Json& content) {
  return content.is_null() ||
         (content.is_string() && content.get_ref<const std::string&>().empty());
}

bool is_result(const Json& message) { return ChatMessage(message).role() == Role::kTool; }

/// Joins text to text with `gap`; other parts stay as they are.
void extend_content(Json& content, const Json& more, const char* gap) {
  if (is_blank(more)) return;
  if (is_blank(content)) {
    content = more;
  } else if (content.is_string() && more.is_string()) {
    content.get_ref<std::string&>() += gap + more.get<std::string>();
  } else {
    if (!content.is_array()) content = Json::array({content});
    for (const Json& part : more.is_array() ? more : Json::array({more})) content.push_back(part);
  }
}

std::string tagged_json_text(const MessageCall& call, const CallForm& form) {
  const Json& given = call.arguments;
  std::string arguments = given.is_string() ? given.get<std::string>() : dump_json(given);
  if (arguments.empty() || given.is_null()) arguments = "{}";
  return fmt::format("{}\n{{\"name\": {}, \"arguments\": {}}}\n{}", form.open, dump_json(call.name),
                     arguments, form.close);
}

/// Arguments that are no object, such as those of a call that was cut short, count as none.
std::string named_call_text(const MessageCall& call, const CallForm& form) {
  Json arguments = call.arguments;
  try {
    if (arguments.is_string()) arguments = parse_json(arguments.get<std::string>(), "arguments");
  } catch (const Error&) {
    arguments = nullptr;
  }
  if (!arguments.is_object()) arguments = Json::object();
  return fmt::format("{}{}{}{}", form.before_name, call.name.get_ref<const std::string&>(),
                     form.after_name, write_arguments(arguments, form.notation));
}

/// `place` names the message that has the calls.
std::string calls_text(std::span<const Json> calls, const CallForm& form, std::string_view place) {
  std::string text;
  for (size_t c = 0; c < calls.size(); ++c) {
    const MessageCall call(calls[c]);
    if (!call.name.is_string()) {
      throw Error(ErrorCode::kInvalidArgument, "{}.tool_calls[{}].function.name must be a string",
                  place, c);
    }
    if (form.layout != CallLayout::kNamed) {
      text += (c > 0 ? "\n" : "") + tagged_json_text(call, form);
    } else if (form.is_list) {
      text += (c > 0 ? ", " : "") + named_call_text(call, form);
    } else {
      text.append(form.open).append(named_call_text(call, form)).append(form.close);
    }
  }
  return form.is_list ? fmt::format("{}[{}]{}", form.open, text, form.close) : text;
}

std::string specimen_call(const CallForm& form) {
  const char* arguments =
      form.layout == CallLayout::kNamed ? R"({"KEY": "VALUE"})" : R"({"KEY": VALUE})";
  const Json call = Json::object({{"name", "NAME"}, {"arguments", arguments}});
  return calls_text({&call, 1}, form, {});
}

void extend_system(Json& messages, const std::string& text, const std::string& default_system) {
  if (!is_system_message(messages[0])) {
    messages.insert(messages.begin(), make_message(Role::kSystem, default_system));
  }
  extend_content(messages[0]["content"], text, "\n\n");
}

/// Such as `- days (integer, optional, {"maximum":7}): How far ahead`.
std::string argument_line(const std::string& name, Json schema, bool optional) {
  if (!schema.is_object()) schema = Json::object();
  const auto take = [&](const char* key) {
    if (!member_or_null(schema, key).is_string()) return std::string();
    std::string text = schema[key];
    schema.erase(key);
    return text;
  };
  take("title");
  const std::string meaning = take("description");
  std::string kind = take("type");
  if (kind.empty()) kind = "value";
  if (optional) kind += ", optional";
  if (!schema.empty()) kind += ", " + dump_json(schema);
  return fmt::format("- {} ({}){}{}\n", name, kind, meaning.empty() ? "" : ": ", meaning);
}

}  // namespace

void write_calls_as_text(Json& messages, const CallForm& form, bool keeps_results) {
  Json written = Json::array();
  bool after_result = false;
  for (size_t m = 0; m < messages.size(); ++m) {
    Json message = std::move(messages[m]);
    const bool result = is_result(message) && !keeps_results;
    if (result) {
      // Not in tags, which small models would imitate in place of a call or an answer.
      Json content = "The tool returned:";
      extend_content(content, message["content"], "\n");
      message = make_message(Role::kUser, std::move(content));
    } else if (const auto calls = ChatMessage(message).calls(); !calls.empty()) {
      const std::string text = calls_text(calls, form, fmt::format("messages[{}]", m));
      message.erase("tool_calls");
      extend_content(message["content"], text, form.layout == CallLayout::kNamed ? "" : "\n");
    }
    // Some templates insist that the user and the assistant take turns.
    if (after_result && ChatMessage(message).role() == Role::kUser) {
      extend_content(written.back()["content"], message["content"], "\n");
    } else {
      written.push_back(std::move(message));
    }
    after_result = result;
  }
  messages = std::move(written);
}

void describe_tools(Json& messages, const Json& tools, const std::string& default_system,
                    const CallForm& form) {
  std::string text = "You can call these tools:";
  for (const Json& tool : tools) text += "\n" + dump_json(function_of(tool));
  const std::string instructions = fmt::format(
      "To call one, write:\n{}\nWhen you have its result, or need no tool, answer in plain words.",
      specimen_call(form));
  extend_system(messages, text, default_system);
  messages[0]["tool_instructions"] = Json::binary({instructions.begin(), instructions.end()});
}

void ask_for_arguments(Json& messages, const Json& tool, const std::string& default_system) {
  const Json& function = function_of(tool);
  Json rest = member_or_null(function, "parameters");
  if (!rest.is_object()) rest = Json::object();
  std::string text =
      "Your answer is given to the tool " + member_or_null(function, "name").get<std::string>();
  const Json& purpose = member_or_null(function, "description");
  text += purpose.is_string() && !is_blank(purpose) ? ": " + purpose.get<std::string>() : ".";
  text += " Answer with a JSON object";
  const Json& properties = member_or_null(rest, "properties");
  text += properties.empty() ? ".\n" : " that has these keys:\n";
  const Json& required = member_or_null(rest, "required");
  for (const auto& entry : properties.items()) {
    const bool optional =
        std::find(required.begin(), required.end(), entry.key()) == required.end();
    text += argument_line(entry.key(), entry.value(), optional);
  }
  for (const char* told : {"type", "title", "$schema", "properties", "required"}) rest.erase(told);
  if (member_or_null(rest, "additionalProperties") == false) rest.erase("additionalProperties");
  if (!rest.empty()) text += fmt::format("Its JSON Schema also has: {}\n", dump_json(rest));
  extend_system(messages, text, default_system);
}

void separate_calls(Json& messages) {
  Json written = Json::array();
  for (size_t m = 0; m < messages.size(); ++m) {
    if (ChatMessage(messages[m]).calls().size() < 2) {
      if (!messages[m].is_discarded()) written.push_back(std::move(messages[m]));
      continue;
    }
    std::multimap<std::string, size_t> results;  // By their calls' ids, in order.
    for (size_t r = m + 1; r < messages.size() && is_result(messages[r]); ++r) {
      results.emplace(dump_json(ChatMessage(messages[r]).call_id()), r);
    }
    Json turn = std::move(messages[m]);
    const Json calls = turn["tool_calls"];
    for (const Json& call : calls) {
      turn["tool_calls"] = Json::array({call});
      written.push_back(std::exchange(turn, Json::object({{"role", "assistant"}})));
      const std::string id = dump_json(MessageCall(call).id);
      const auto result = results.lower_bound(id);
      if (result == results.end() || result->first != id) continue;
      written.push_back(std::exchange(messages[result->second], Json::value_t::discarded));
      results.erase(result);
    }
  }
  messages = std::move(written);
}

void join_preambles_to_reasoning(Json& messages) {
  for (Json& json : messages) {
    const ChatMessage message(json);
    const char* key = message.reasoning_key();
    if (message.calls().empty() || key == nullptr || !json[key].is_string()) continue;
    extend_content(json[key], message.text(), "\n\n");
    json.erase("content");
  }
}

void open_with_user(Json& messages) {
  const auto first = std::find_if_not(messages.begin(), messages.end(), is_system_message);
  if (first != messages.end() && ChatMessage(*first).role() == Role::kUser) return;
  messages.insert(first, make_message(Role::kUser, ""));
}

void join_neighbours(Json& messages) {
  Json written = Json::array();
  for (Json& message : messages) {
    const Role role = ChatMessage(message).role();
    const bool joins = (role == Role::kUser || role == Role::kAssistant) && !written.empty() &&
                       ChatMessage(written.back()).role() == role &&
                       ChatMessage(written.back()).calls().empty();
    if (!joins) {
      written.push_back(std::move(message));
      continue;
    }
    extend_content(written.back()["content"], message["content"], "\n\n");
    message.erase("content");
    written.back().update(message);
  }
  messages = std::move(written);
}

}  // namespace minnow::text
