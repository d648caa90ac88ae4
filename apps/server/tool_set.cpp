#include "server/tool_set.h"

#include <algorithm>

#include "base/spelling.h"
#include "engine/structured.h"

namespace minnow::server {
namespace {

constexpr int kMaxPatterns = 32;  // Each is compiled, to learn whether it can be enforced.
constexpr size_t kMaxToolNameBytes = 256;
constexpr const char* kToolSearch = "tool_search";

/// The part that has the name: chat completions nest it under the type, and responses do not.
Field definition_of(const Field& tool) {
  return tool["function"].or_else(tool["custom"]).or_else(tool.required());
}

const std::string& name_of_tool(const Field& tool) {
  const Field name = tool["name"];
  if (name.text().size() > kMaxToolNameBytes) {
    name.refuse(fmt::format("is over {} bytes", kMaxToolNameBytes));
  }
  return name.text();
}

Json parameters_of(const Field& tool) {
  const Field given = tool["parameters"].or_else(tool["input_schema"]).or_else(tool["inputSchema"]);
  return given ? *given.object() : Json{{"type", "object"}, {"properties", Json::object()}};
}

ClientTool read_function_tool(const Field& function) {
  function.check_spelling(
      {"name", "description", "parameters", "input_schema", "inputSchema", "strict"});
  ClientTool tool{.name = name_of_tool(function),
                  .description = function["description"].text_or(""),
                  .parameters = parameters_of(function),
                  .strict = function["strict"].flag().value_or(false)};
  for (const Field& example : function["input_examples"].items()) {
    tool.description += "\nExample: " + dump_json(*example.required().json());
  }
  return tool;
}

bool can_enforce(const Json& schema) {
  try {
    engine::check_schema(schema);
    return true;
  } catch (const Error&) {
    return false;
  }
}

ClientTool read_custom_tool(const Field& custom, int& patterns) {
  ClientTool tool{.kind = ClientTool::Kind::kCustom,
                  .name = name_of_tool(custom),
                  .description = custom["description"].text_or("")};
  Json input{{"type", "string"}, {"description", "The tool's whole input, as plain text."}};
  if (const Field format = custom["format"];
      format["type"].word({"text", "grammar"}) == "grammar") {
    const Field grammar = format["grammar"].or_else(format);
    const std::string syntax = grammar["syntax"].required().word({"lark", "regex"});
    const std::string& definition = grammar["definition"].text();
    tool.description +=
        fmt::format("\nThe input must fit this {} grammar:\n{}", syntax, definition);
    if (syntax == "regex" && ++patterns > kMaxPatterns) {
      grammar.refuse(fmt::format("is beyond the limit of {} regular expressions", kMaxPatterns));
    }
    const Json fitting{{"type", "string"}, {"pattern", fmt::format("^(?:{})$", definition)}};
    tool.strict = syntax == "regex" && can_enforce(fitting);
    if (tool.strict) input.update(fitting);
  }
  tool.parameters = {{"type", "object"},
                     {"properties", {{"input", std::move(input)}}},
                     {"required", Json::array({"input"})}};
  return tool;
}

}  // namespace

void ToolSet::add(const Field& tool) {
  if (tool.required()["type"].text_or("") != "namespace") return add_member(tool, "", "");
  const std::string& space = name_of_tool(tool);
  // The first member carries the namespace's description for all.
  std::string about = tool["description"].text_or("");
  for (const Field& member : tool["tools"].required().items()) {
    const std::string said = std::exchange(about, {});
    add_member(member, space, fmt::format("[{}{}{}] ", space, said.empty() ? "" : ": ", said));
  }
}

void ToolSet::add_member(const Field& tool, const std::string& space, const std::string& preface) {
  const std::string type = tool["type"].text_or("function");
  const Field definition = definition_of(tool);
  ClientTool read;
  if (type == "function") {
    read = read_function_tool(definition);
    read.strict = read.strict || tool["strict"].flag().value_or(false);
  } else if (type == "custom") {
    read = read_custom_tool(definition, patterns_);
  } else if (type == kToolSearch && tool["execution"].text_or("") == "client") {
    read = {.kind = ClientTool::Kind::kSearch,
            .name = kToolSearch,
            .description = tool["description"].text_or(""),
            .parameters = parameters_of(tool)};
  } else if (tool["function"] || is_misspelling(type, "function") ||
             is_misspelling(type, "custom") || is_misspelling(type, "namespace")) {
    tool["type"].refuse("must be function, custom, or a type of hosted tool");
  } else {
    return skip(tool);
  }
  read.space = space;
  read.description.insert(0, preface);
  insert(std::move(read), tool);
}

void ToolSet::add_function(const Field& function) {
  insert(read_function_tool(function), function);
}

void ToolSet::skip(const Field& tool) { skipped_.push_back(tool.name()); }

void ToolSet::insert(ClientTool tool, const Field& source) {
  const auto same = std::ranges::find_if(tools_, [&](const ClientTool& other) {
    return other.name == tool.name && other.space == tool.space;
  });
  if (same != tools_.end()) {
    if (!updates_) source.refuse(fmt::format("is the second tool named '{:.60}'", tool.name));
    *same = std::move(tool);
  } else if (tools_.size() == kMaxDeclaredTools) {
    source.refuse(fmt::format("is beyond the limit of {} tools", kMaxDeclaredTools));
  } else {
    tools_.push_back(std::move(tool));
  }
}

std::vector<size_t> ToolSet::select(const Field& reference) const {
  const std::string type = reference["type"].text_or("");
  const Field named = definition_of(reference);
  const std::string name = named["name"].text_or(type);
  const std::string space = named["namespace"].text_or("");
  std::vector<size_t> found;
  for (size_t i = 0; i < tools_.size(); ++i) {
    const ClientTool& tool = tools_[i];
    if (type == "namespace") {
      if (tool.space == name) found.push_back(i);
    } else if (tool.name == name) {
      if (tool.space == space) return {i};
      if (space.empty()) found.push_back(i);
    }
  }
  return found;
}

void ToolSet::set_offered(const Field& reference, bool offered) {
  for (const size_t index : select(reference)) tools_[index].offered = offered;
}

void ToolSet::withdraw_all() {
  for (ClientTool& tool : tools_) tool.offered = false;
}

std::string ToolSet::model_name(const std::string& space, const std::string& name) const {
  const bool is_shared = !space.empty() && std::ranges::any_of(tools_, [&](const ClientTool& tool) {
    return tool.name == name && tool.space != space;
  });
  return is_shared ? fmt::format("{}__{}", space, name) : name;
}

std::string ToolSet::model_name(const Field& reference) const {
  const std::vector<size_t> found = select(reference);
  if (found.size() == 1) return model_name(tools_[found[0]].space, tools_[found[0]].name);
  const Field named = definition_of(reference);
  return model_name(named["namespace"].text_or(""), named["name"].text());
}

std::vector<std::string> ToolSet::model_names(const Field& reference) const {
  std::vector<std::string> names;
  for (const size_t index : select(reference)) {
    const ClientTool& tool = tools_[index];
    if (tool.offered) names.push_back(model_name(tool.space, tool.name));
  }
  return names;
}

const ClientTool& ToolSet::called(const std::string& name) const {
  const auto found = std::ranges::find_if(tools_, [&](const ClientTool& tool) {
    return name.ends_with(tool.name) && model_name(tool.space, tool.name) == name;
  });
  MINNOW_ASSERT(found != tools_.end());
  return *found;
}

Json ToolSet::functions() const {
  Json list;
  for (const ClientTool& tool : tools_) {
    if (!tool.offered) continue;
    Json function{{"name", model_name(tool.space, tool.name)},
                  {"description", tool.description},
                  {"parameters", tool.parameters}};
    if (tool.strict) function["strict"] = true;
    list.push_back({{"type", "function"}, {"function", std::move(function)}});
  }
  return list;
}

bool names_client_tool(const Field& reference) {
  const std::string type = reference["type"].text_or("function");
  return type == "function" || type == "custom" || type == "namespace";
}

std::string custom_input(const std::string& arguments) {
  if (arguments.empty()) return {};
  const Json written = parse_json(arguments, "a tool call");
  if (written.empty()) return {};
  // A model that is not held to the schema may give its one argument another name.
  if (!written.contains("input") && written.size() > 1) return arguments;
  const Json& input = written.contains("input") ? written["input"] : written.front();
  return input.is_string() ? input.get<std::string>() : dump_json(input);
}

}  // namespace minnow::server
