#include "text/output/tool_call_reader.h"

#include <algorithm>
#include <optional>

#include <utility>
#include "base/json.h"
#include "text/grammar/shapes.h"
#include "text/grammar/validation.h"
#include "text/output/notation.h"
#include "text/tokenizer/unicode.h"

namespace minnow::text {
namespace {

std::optional<Json> json_in(std::string_view text) {
  try {
    return parse_json(text, "a tool call");
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// `quoted` says that the model wrote the text as a JSON string, which stands if strings may.
bool prefers(const Json& typed, bool quoted, const Tool& tool, const std::string& name) {
  using namespace grammar;
  try {
    Budget budget;
    const Schema schema(*tool.parameters, tool.name, Unenforceable::kIgnore, budget);
    bool may_be_text = false;
    bool is_valid = false;
    for (const Shape& shape : shapes_of(schema, {&schema.root()})) {
      const Subschemas parts = property_schemas(schema, shape.parts, name);
      is_valid |= fits_all(schema, typed, parts);
      for (const Shape& one : shapes_of(schema, parts)) {
        const Writable written = writable(schema, one);
        may_be_text |= (written.types & kString) != 0;
        for (const Json* value : written.values) may_be_text |= value->is_string();
      }
    }
    return !may_be_text || (is_valid && !quoted);
  } catch (const Error&) {
    return !quoted;  // The schema cannot be read.
  }
}

Json restored(std::string_view text, bool quoted, const Tool& tool, const std::string& name) {
  const std::optional<Json> typed = typed_value(text);
  return typed && prefers(*typed, quoted, tool, name) ? *typed : Json(text);
}

/// `arguments` is an object, whose strings the model wrote in quotes.
ToolCall typed_call(const Tool& tool, Json arguments) {
  for (auto& [name, value] : arguments.get_ref<Json::object_t&>()) {
    if (value.is_string()) value = restored(value.get_ref<const std::string&>(), true, tool, name);
  }
  return {tool.name, dump_json(arguments)};
}

std::optional<ToolCall> read_json_call(const Json& call, const Toolbox& toolbox) {
  if (!call.contains("name") || !call["name"].is_string()) return std::nullopt;
  const Tool* tool = toolbox.find(call["name"].get_ref<const std::string&>());
  const char* key = call.contains("arguments") ? "arguments" : "parameters";
  // With no tag around it, only the arguments tell a call from an answer that has a name.
  const bool omitted = call.size() == 1 && !toolbox.form->open.empty();
  if (tool == nullptr || !(call.contains(key) || omitted)) return std::nullopt;
  Json arguments = omitted || call[key].is_null() ? Json::object() : call[key];
  if (arguments.is_string()) arguments = json_in(arguments.get<std::string>()).value_or(Json());
  if (!arguments.is_object()) return std::nullopt;
  return typed_call(*tool, std::move(arguments));
}

std::optional<ToolCall> take_named_call(NotationReader& reader, const Toolbox& toolbox) {
  const CallForm& form = *toolbox.form;
  if (!reader.skip(form.before_name)) return std::nullopt;
  // One tool's name may begin another's, so each is tried with what must follow it.
  for (const Tool& tool : toolbox.tools) {
    NotationReader trial = reader;
    if (!trial.skip(tool.name)) continue;
    if (!form.before_id.empty() && trial.skip(form.before_id)) trial.skip_to(form.after_name);
    if (!trial.skip(form.after_name)) continue;
    std::optional<Json> arguments = trial.arguments();
    if (!arguments && !trial.lacks_string_end()) continue;
    reader = trial;
    if (!arguments) break;
    return typed_call(tool, *std::move(arguments));
  }
  return std::nullopt;
}

std::vector<ToolCall> take_named_calls(NotationReader& reader, const Toolbox& toolbox) {
  const bool listed = toolbox.form->is_list && reader.skip("[");
  std::vector<ToolCall> calls;
  do {
    std::optional<ToolCall> call = take_named_call(reader, toolbox);
    if (!call) return {};
    calls.push_back(*std::move(call));
  } while (reader.skip(","));
  if ((listed && !reader.skip("]")) || !reader.at_end()) return {};
  return calls;
}

bool skip_tag(std::string_view& text, std::string_view tag) {
  if (!trim_left(text).starts_with(tag)) return false;
  text = trim_left(text).substr(tag.size());
  return true;
}

/// Takes `opening`, a name and `>`.
std::optional<std::string> take_name(std::string_view& text, std::string_view opening) {
  std::string_view rest = text;
  if (!skip_tag(rest, opening) || rest.find('>') == std::string_view::npos) return std::nullopt;
  text = rest.substr(rest.find('>') + 1);
  return std::string(rest.substr(0, rest.find('>')));
}

/// The first </parameter> that another tag of the call follows; npos if there is none.
size_t find_value_close(std::string_view text) {
  size_t end = text.find(kParameterClose);
  for (; end != std::string_view::npos; end = text.find(kParameterClose, end + 1)) {
    const std::string_view rest = trim_left(text.substr(end + kParameterClose.size()));
    if (rest.starts_with(kParameterOpen) || rest.starts_with(kFunctionClose)) break;
  }
  return end;
}

/// The first tag before `end` that opens a parameter which the tool has and the call would
/// otherwise lack; npos if there is none.
size_t find_swallowed_parameter(std::string_view text, size_t end, const Tool& tool,
                                const Json& arguments) {
  for (size_t at = text.find(kParameterOpen); at < end; at = text.find(kParameterOpen, at + 1)) {
    std::string_view rest = text.substr(at);
    const std::string name = take_name(rest, kParameterOpen).value_or("");
    const std::string_view tag = text.substr(at, text.size() - at - rest.size());
    if (tool.declares(name) && !arguments.contains(name) &&
        rest.find(tag) == std::string_view::npos) {
      return at;
    }
  }
  return std::string_view::npos;
}

/// Takes a value and its closing tag, which may be missing. `arguments` has the names so far.
std::optional<std::string_view> take_value(std::string_view& text, const Tool& tool,
                                           const Json& arguments) {
  const size_t close = find_value_close(text);
  size_t end = std::min(close, find_swallowed_parameter(text, close, tool, arguments));
  if (end == std::string_view::npos) end = text.rfind(kFunctionClose);
  if (end == std::string_view::npos) return std::nullopt;
  std::string_view value = text.substr(0, end);
  if (value.starts_with('\n')) value.remove_prefix(1);
  if (value.ends_with('\n')) value.remove_suffix(1);
  text.remove_prefix(end == close ? end + kParameterClose.size() : end);
  return value;
}

std::optional<ToolCall> take_function(std::string_view& text, const Toolbox& toolbox) {
  const Tool* tool = toolbox.find(take_name(text, kFunctionOpen).value_or(""));
  if (tool == nullptr) return std::nullopt;
  Json arguments = Json::object();
  while (const std::optional<std::string> name = take_name(text, kParameterOpen)) {
    arguments[*name] = nullptr;
    const std::optional<std::string_view> value = take_value(text, *tool, arguments);
    if (!value) return std::nullopt;
    arguments[*name] = restored(*value, false, *tool, *name);
  }
  if (!skip_tag(text, kFunctionClose)) return std::nullopt;
  return ToolCall{tool->name, dump_json(arguments)};
}

}  // namespace

std::vector<ToolCall> read_calls(std::string_view text, const Toolbox& toolbox) {
  std::vector<ToolCall> calls;
  if (const std::optional<Json> json = json_in(text)) {
    if (toolbox.form->layout == CallLayout::kArguments)
      return {{toolbox.tools[0].name, dump_json(*json)}};
    for (const Json& one : json->is_array() ? *json : Json::array({*json})) {
      const std::optional<ToolCall> call = read_json_call(one, toolbox);
      if (!call) return {};
      calls.push_back(*call);
    }
    return calls;
  }
  if (toolbox.form->layout == CallLayout::kNamed) {
    NotationReader reader(text, toolbox.form->notation);
    return take_named_calls(reader, toolbox);
  }
  while (!trim_left(text).empty()) {
    const std::optional<ToolCall> call = take_function(text, toolbox);
    if (!call) return {};
    calls.push_back(*call);
  }
  return calls;
}

bool ends_inside_string(std::string_view text, const Toolbox& toolbox) {
  NotationReader reader(text, toolbox.form->notation);
  return take_named_calls(reader, toolbox).empty() && reader.lacks_string_end();
}

}  // namespace minnow::text
