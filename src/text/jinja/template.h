#pragma once

#include <cstdint>
#include <string_view>

#include "text/jinja/syntax.h"
#include "text/marked_text.h"

namespace minnow::text::jinja {

/// Parses Jinja as transformers' environment does. A fault throws kBadModel, naming the line.
[[nodiscard]] Block parse_template(std::string_view source);

/// A fault, raise_exception, or more than `max_steps` of work throws kInvalidArgument, naming the
/// line. Threads may render one template at once.
[[nodiscard]] MarkedText render_template(const Block& body, Entries variables, int64_t max_steps);

}  // namespace minnow::text::jinja
