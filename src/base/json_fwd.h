#pragma once

// For headers. The full library takes seconds to compile; source files include base/json.h.

#include <nlohmann/json_fwd.hpp>

namespace minnow {

/// Keeps the order of keys, which chat templates show to the model. Looking a key up takes linear
/// time, so huge objects, such as vocabularies, need another reader.
using Json = nlohmann::ordered_json;

}  // namespace minnow
