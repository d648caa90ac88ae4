#pragma once

#include <string>

#include "base/json_fwd.h"

namespace minnow::server {

/// The list in a running server's /api/ps. `url` is such as "http://127.0.0.1:8080", and `key` may
/// be empty. Throws kNetwork with the cause, or kInvalidArgument for a URL of another form.
[[nodiscard]] Json ask_for_loaded_models(const std::string& url, const std::string& key);

}  // namespace minnow::server
