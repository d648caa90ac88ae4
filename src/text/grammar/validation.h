#pragma once

#include "text/grammar/schema.h"

namespace minnow::text::grammar {

/// Whether the value is valid by a subschema.
[[nodiscard]] bool fits(const Schema& schema, const Json& value, const Json& part);
[[nodiscard]] bool fits_all(const Schema& schema, const Json& value, const Subschemas& parts);

/// The same, leaving out `$ref`, `allOf`, `anyOf`, `oneOf`, `not` and dependencies.
[[nodiscard]] bool fits_plainly(const Schema& schema, const Json& value, const Json& part);

}  // namespace minnow::text::grammar
