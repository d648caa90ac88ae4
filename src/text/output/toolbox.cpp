#include "text/output/toolbox.h"

#include <algorithm>

#include "base/json.h"

namespace minnow::text {
namespace {

constexpr size_t kMaxTools = 512;
constexpr size_t kMaxToolName = 256;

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
