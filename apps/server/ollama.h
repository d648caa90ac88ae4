#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "server/call.h"

// Ollama's API: its routes, and what they share.

namespace minnow::server {

/// The model that a request names. Clients pull one that is not found, so on these routes no name
/// reaches another model.
[[nodiscard]] engine::PooledModel& find_ollama_model(Call& call, const Field& body);

/// The model that is to run a request, and how long it stays loaded afterwards.
class OllamaTarget {
 public:
  /// Throws 400 if the model is not of the kind, unless it is only to be unloaded.
  OllamaTarget(Call& call, const Field& body, engine::ModelKind kind, bool has_work);

  /// Whether a request that has no work for the model is meant to unload it, and not to load it.
  [[nodiscard]] bool asks_to_unload() const { return keep_seconds_ == 0.0; }
  /// Applies `keep_alive`, once the model has been acquired.
  void keep_loaded() const;

  engine::PooledModel& model;

 private:
  engine::Engine& pool_;
  std::optional<double> keep_seconds_;
};

/// The unit of the API's durations.
[[nodiscard]] inline int64_t nanoseconds(double seconds) {
  return static_cast<int64_t>(seconds * 1e9);
}

void ollama_chat(Call& call, const Field& body);
void ollama_generate(Call& call, const Field& body);
void ollama_embed(Call& call, const Field& body);
void ollama_embeddings(Call& call, const Field& body);
void ollama_tags(Call& call, const Field& body);
void ollama_show(Call& call, const Field& body);
void ollama_ps(Call& call, const Field& body);
void ollama_version(Call& call, const Field& body);
void ollama_pull(Call& call, const Field& body);
void ollama_delete(Call& call, const Field& body);

/// Of `model`, or of `name`, which older clients send. It is not empty.
[[nodiscard]] std::string read_ollama_name(const Field& body);

}  // namespace minnow::server
