#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "text/output/reply_form.h"

namespace minnow::text {

struct Tool {
  std::string name;
  std::shared_ptr<const Json> parameters;  // A JSON Schema.
  bool strict = false;

  /// Whether the schema's own `properties` has the name.
  [[nodiscard]] bool declares(const std::string& parameter) const;
};

struct Toolbox {
  const CallForm* form = &generic_calls();
  std::vector<Tool> tools;

  /// Null if there is none of that name.
  [[nodiscard]] const Tool* find(std::string_view name) const;
};

/// From OpenAI's list. A malformed entry throws kInvalidArgument, naming the field.
[[nodiscard]] std::vector<Tool> read_tools(const Json& tools);

}  // namespace minnow::text
