#pragma once

#include "base/json.h"
#include "server/body.h"

// The schema that a request asks its answer to fit. Null stands for plain text.

namespace minnow::server {

/// From any API's field for it, or from those of llama.cpp, vLLM and Ollama.
[[nodiscard]] Json read_answer_schema(const Field& body);

/// From one object with a `type`, such as `response_format`.
[[nodiscard]] Json read_output_format(const Field& format);

/// Of Ollama's `format`, which is "json" or a schema; null for free text.
[[nodiscard]] Json read_ollama_format(const Field& format);

}  // namespace minnow::server
