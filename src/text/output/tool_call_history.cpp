#include "text/output/tool_call_history.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/json.h"
#include "text/output/tool_call_form.h"

namespace minnow::text {
namespace {

/// Null if `object` is not one, or lacks the key.
const Json& field_of(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

const Json& function_of(const Json& entry) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): like field_of, it is a view.
  return field_of(entry, "function").is_object() ? entry["function"] : entry;
}

bool is_blank(const Json& content) {
  return content.is_null() ||
         (content.is_string() && content.get_ref<const std::string&>().empty());
}

bool is_system(const Json& message) {
  const Json& role = field_of(message, "role");
  return role == "system" || role == "developer";
}

bool is_result(const Json& message) {
  const Json& role = field_of(message, "role");
  return role == "tool" || role == "function" || role == "ipython";
}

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

std::string call_text(const Json& call, const std::string& field) {
  const Json& name = field_of(function_of(call), "name");
  if (!name.is_string()) {
    throw Error(ErrorCode::kInvalidArgument, "{}.function.name must be a string", field);
  }
  const Json& given = field_of(function_of(call), "arguments");
  std::string arguments = given.is_string() ? given.get<std::string>() : dump_json(given);
  if (arguments.empty() || given.is_null()) arguments = "{}";
  return fmt::format("{}\n{{\"name\": {}, \"arguments\": {}}}\n{}", kCallOpen, dump_json(name),
                     arguments, kCallClose);
}

void extend_system(Json& messages, const std::string& text, const std::string& default_system) {
  if (!is_system(messages[0])) {
    messages.insert(messages.begin(),
                    Json::object({{"role", "system"}, {"content", default_system}}));
  }
  extend_content(messages[0]["content"], text, "\n\n");
}

/// Such as `- days (integer, optional, {"maximum":7}): How far ahead`.
std::string argument_line(const std::string& name, Json schema, bool optional) {
  if (!schema.is_object()) schema = Json::object();
  const auto take = [&](const char* key) {
    if (!field_of(schema, key).is_string()) return std::string();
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

void write_calls_as_text(Json& messages) {
  Json written = Json::array();
  bool after_result = false;
  for (size_t m = 0; m < messages.size(); ++m) {
    Json message = std::move(messages[m]);
    const bool result = is_result(message);
    if (result) {
      // Not in tags, which small models would imitate in place of a call or an answer.
      Json content = "The tool returned:";
      extend_content(content, message["content"], "\n");
      message = {{"role", "user"}, {"content", std::move(content)}};
    } else if (field_of(message, "tool_calls").is_array()) {
      const Json calls = message["tool_calls"];
      message.erase("tool_calls");
      for (size_t c = 0; c < calls.size(); ++c) {
        const std::string field = fmt::format("messages[{}].tool_calls[{}]", m, c);
        extend_content(message["content"], call_text(calls[c], field), "\n");
      }
    }
    // Some templates insist that the user and the assistant take turns.
    if (after_result && field_of(message, "role") == "user") {
      extend_content(written.back()["content"], message["content"], "\n");
    } else {
      written.push_back(std::move(message));
    }
    after_result = result;
  }
  messages = std::move(written);
}

void describe_tools(Json& messages, const Json& tools, const std::string& default_system) {
  std::string text = "You can call these tools:";
  for (const Json& tool : tools) text += "\n" + dump_json(function_of(tool));
  const std::string instructions = fmt::format(
      "To call one, write:\n{}\n{{\"name\": \"NAME\", \"arguments\": {{\"KEY\": VALUE}}}}\n{}\n"
      "When you have its result, or need no tool, answer in plain words.",
      kCallOpen, kCallClose);
  extend_system(messages, text, default_system);
  messages[0]["tool_instructions"] = Json::binary({instructions.begin(), instructions.end()});
}

void ask_for_arguments(Json& messages, const Json& tool, const std::string& default_system) {
  const Json& function = function_of(tool);
  Json rest = field_of(function, "parameters");
  if (!rest.is_object()) rest = Json::object();
  std::string text =
      "Your answer is given to the tool " + field_of(function, "name").get<std::string>();
  const Json& purpose = field_of(function, "description");
  text += purpose.is_string() && !is_blank(purpose) ? ": " + purpose.get<std::string>() : ".";
  text += " Answer with a JSON object";
  const Json& properties = field_of(rest, "properties");
  text += properties.empty() ? ".\n" : " that has these keys:\n";
  const Json& required = field_of(rest, "required");
  for (const auto& entry : properties.items()) {
    const bool optional =
        std::find(required.begin(), required.end(), entry.key()) == required.end();
    text += argument_line(entry.key(), entry.value(), optional);
  }
  for (const char* told : {"type", "title", "$schema", "properties", "required"}) rest.erase(told);
  if (field_of(rest, "additionalProperties") == false) rest.erase("additionalProperties");
  if (!rest.empty()) text += fmt::format("Its JSON Schema also has: {}\n", dump_json(rest));
  extend_system(messages, text, default_system);
}

void separate_calls(Json& messages) {
  Json written = Json::array();
  for (size_t m = 0; m < messages.size(); ++m) {
    const Json calls = field_of(messages[m], "tool_calls");
    if (!calls.is_array() || calls.size() < 2) {
      if (!messages[m].is_discarded()) written.push_back(std::move(messages[m]));
      continue;
    }
    std::multimap<std::string, size_t> results;  // By their calls' ids, in order.
    for (size_t r = m + 1; r < messages.size() && is_result(messages[r]); ++r) {
      results.emplace(dump_json(field_of(messages[r], "tool_call_id")), r);
    }
    Json turn = std::move(messages[m]);
    for (const Json& call : calls) {
      turn["tool_calls"] = Json::array({call});
      written.push_back(std::exchange(turn, Json::object({{"role", "assistant"}})));
      const std::string id = dump_json(field_of(call, "id"));
      const auto result = results.lower_bound(id);
      if (result == results.end() || result->first != id) continue;
      written.push_back(std::exchange(messages[result->second], Json::value_t::discarded));
      results.erase(result);
    }
  }
  messages = std::move(written);
}

void open_with_user(Json& messages) {
  const auto first = std::find_if_not(messages.begin(), messages.end(), is_system);
  if (first != messages.end() && field_of(*first, "role") == "user") return;
  messages.insert(first, Json::object({{"role", "user"}, {"content", ""}}));
}

void join_neighbours(Json& messages) {
  Json written = Json::array();
  for (Json& message : messages) {
    const Json role = field_of(message, "role");
    const bool joins = (role == "user" || role == "assistant") && !written.empty() &&
                       field_of(written.back(), "role") == role &&
                       field_of(written.back(), "tool_calls").empty();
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
