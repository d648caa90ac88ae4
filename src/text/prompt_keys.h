#pragma once

#include <string>

#include "base/json_fwd.h"

namespace minnow::text {

/// A Jinja template that means what the `*prompt_template` keys of an older bundle's `config` do.
[[nodiscard]] std::string template_from_prompt_keys(const Json& config);

}  // namespace minnow::text
