#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "text/chat_template.h"

namespace minnow::text {

inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallClose = "</tool_call>";
inline constexpr std::string_view kFunctionOpen = "<function=";
inline constexpr std::string_view kFunctionClose = "</function>";
inline constexpr std::string_view kParameterOpen = "<parameter=";
inline constexpr std::string_view kParameterClose = "</parameter>";

/// How a model writes a call.
enum class CallForm : uint8_t {
  kBareJson,    // The whole turn is {"name": ..., "parameters": ...}, as in Llama 3.
  kTaggedJson,  // <tool_call>{"name": ..., "arguments": ...}</tool_call>, as in Qwen3.
  kTags,        // <tool_call><function=NAME><parameter=KEY>..., as in Qwen3.5.
  kGeneric,     // As kTaggedJson, but the template knows nothing of it.
  kArguments,   // The whole turn is the arguments of the only tool, which must be called.
};

[[nodiscard]] constexpr bool has_no_tags(CallForm form) {
  return form == CallForm::kBareJson || form == CallForm::kArguments;
}

/// Has the template write a call, and looks at the result.
[[nodiscard]] CallForm find_call_form(const ChatTemplate& chat_template);

struct Tool {
  std::string name;
  std::shared_ptr<const Json> parameters;  // A JSON Schema.
  bool strict = false;

  /// Whether the schema's own `properties` has the name.
  [[nodiscard]] bool declares(const std::string& parameter) const;
};

struct Toolbox {
  CallForm form = CallForm::kGeneric;
  std::vector<Tool> tools;

  /// Null if there is none of that name.
  [[nodiscard]] const Tool* find(std::string_view name) const;
};

/// From OpenAI's list. A malformed entry throws kInvalidArgument, naming the field.
[[nodiscard]] std::vector<Tool> read_tools(const Json& tools);

}  // namespace minnow::text
