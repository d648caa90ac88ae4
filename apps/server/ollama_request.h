#pragma once

#include <cstdint>
#include <optional>

#include "server/text_request.h"

// Readers of the bodies of Ollama's /api/chat and /api/generate.

namespace minnow::server {

struct OllamaRequest {
  TextRequest text;
  bool truncates = true;           // Whether the oldest of a prompt goes if it is too long.
  std::optional<int64_t> num_ctx;  // Where that begins, if it is sooner than the model needs.

  /// The most tokens that the prompt is shortened to.
  [[nodiscard]] int64_t prompt_limit(const llm::Model& model) const;
};

/// What both routes have: `options`, `format`, `think`, `stream`, `logprobs` and `truncate`.
[[nodiscard]] OllamaRequest read_ollama_fields(const Field& body);

/// In the form of OpenAI's chat completions.
[[nodiscard]] Json read_ollama_messages(const Field& messages);

/// A message's content: its text, after any `images`, each of which is a file in base64.
[[nodiscard]] Json read_ollama_content(const Field& text, const Field& images);

}  // namespace minnow::server
