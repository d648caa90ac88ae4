#include "text/output/tool_call_form.h"

#include <algorithm>

#include "base/json.h"

namespace minnow::text {
namespace {

constexpr size_t kMaxTools = 512;
constexpr size_t kMaxToolName = 256;

/// Without white space; empty if the template refuses.
std::string sample_call(const ChatTemplate& chat_template) {
  const Json chat = parse_json(R"([{"role": "user", "content": "Hi"},
      {"role": "assistant", "tool_calls": [
          {"id": "call00001", "name": "look", "arguments": {"key": "Zqx"}}]},
      {"role": "tool", "tool_call_id": "call00001", "content": "Found"}])",
                               "chat");
  const Json tools = parse_json(R"([{"type": "function", "function": {"name": "look",
      "description": "Looks up.", "parameters": {"type": "object", "required": ["key"],
      "properties": {"key": {"type": "string", "description": "What."}}}}}])",
                                "tools");
  try {
    std::string text = chat_template.render(chat, {.tools = &tools}).text;
    std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
    return text;
  } catch (const Error&) {
    return {};
  }
}

Tool read_tool(const Json& entry) {
  if (!entry.is_object()) throw Error(ErrorCode::kInvalidArgument, "a tool must be an object");
  const Json& function = entry.contains("function") ? entry["function"] : entry;
  const auto field = [&](const char* key) {
    return function.contains(key) ? function[key] : Json();
  };
  const Json name = field("name");
  Tool tool{.name = name.is_string() ? name.get<std::string>() : "",
            .strict = field("strict") == true};
  if (tool.name.empty() || tool.name.size() > kMaxToolName ||
      tool.name.find_first_of("<>\"\r\n") != std::string::npos) {
    throw Error(ErrorCode::kInvalidArgument,
                "function.name must be a string of 1 to {} bytes, with no <, >, \" or line break",
                kMaxToolName);
  }
  Json parameters = field("parameters");
  if (!parameters.is_null() && !parameters.is_object()) {
    throw Error(ErrorCode::kInvalidArgument, "function.parameters must be an object");
  }
  if (parameters.empty()) parameters["properties"] = Json::object();
  tool.parameters = std::make_shared<const Json>(std::move(parameters));
  return tool;
}

}  // namespace

CallForm find_call_form(const ChatTemplate& chat_template) {
  if (!chat_template.knows_tools()) return CallForm::kGeneric;
  const std::string text = sample_call(chat_template);
  const auto shows = [&](std::string_view call) { return text.find(call) != std::string::npos; };
  if (shows("<tool_call><function=look><parameter=key>Zqx</parameter></function></tool_call>")) {
    return CallForm::kTags;
  }
  // The template's instructions count too, since some write no calls, or write them carelessly.
  if (shows(R"(<tool_call>{"name":)") || shows(R"(<tool_call>{"arguments":)")) {
    return CallForm::kTaggedJson;
  }
  if (shows(R"(>{"name":"look","parameters":{"key":"Zqx"}}<)")) return CallForm::kBareJson;
  const bool has_other_form = chat_template.knows_tool_calls(/*with_tools=*/true);
  return !has_other_form && (shows(kCallOpen) || chat_template.is_made_for_tools())
             ? CallForm::kTaggedJson
             : CallForm::kGeneric;
}

bool Tool::declares(const std::string& parameter) const {
  const auto properties = parameters->find("properties");
  return properties != parameters->end() && properties->contains(parameter);
}

const Tool* Toolbox::find(std::string_view name) const {
  const auto found = std::ranges::find(tools, name, &Tool::name);
  return found == tools.end() ? nullptr : &*found;
}

std::vector<Tool> read_tools(const Json& tools) {
  if (!tools.is_array() || tools.size() > kMaxTools) {
    throw Error(ErrorCode::kInvalidArgument, "tools must be a list of up to {} tools", kMaxTools);
  }
  Toolbox read;
  for (const Json& entry : tools) {
    try {
      Tool tool = read_tool(entry);
      if (read.find(tool.name) != nullptr) {
        throw Error(ErrorCode::kInvalidArgument, "an earlier tool is named '{}' too", tool.name);
      }
      read.tools.push_back(std::move(tool));
    } catch (const Error& error) {
      throw error.within(fmt::format("tools[{}]", read.tools.size()));
    }
  }
  return std::move(read.tools);
}

}  // namespace minnow::text
