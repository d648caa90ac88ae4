#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/json_fwd.h"
#include "embed/encoder.h"
#include "engine/models.h"

// From what a user calls an embedding model or a reranker to a loaded one:
//
//   const auto encoder = load_encoder({"sentence-transformers/all-MiniLM-L6-v2"}, Task::kEmbed);
//   const embed::Embeddings vectors = encoder->embed({.inputs = {"A small fish."}});

namespace minnow::engine {

/// What the model's files say that it is for; nothing for a chat model or an image model. It
/// downloads the model if need be.
[[nodiscard]] std::optional<embed::Task> encoder_task(const ModelRequest& request,
                                                      const Monitor& monitor = {});

/// At low precision, the weights of a checkpoint are rounded to 8 bits. The flag `context`
/// replaces the length that the model's files state.
[[nodiscard]] std::shared_ptr<const embed::Encoder> load_encoder(const ModelRequest& request,
                                                                 embed::Task task,
                                                                 const Monitor& monitor = {});

// The forms that the command, the server and the library share.

/// An object of facts: its kind, its pooling, its length, its prompts and where it runs.
[[nodiscard]] Json describe(const embed::Encoder& encoder);
/// A list of objects with `index` and `relevance_score`.
[[nodiscard]] Json results_json(const embed::Ranking& ranking);
/// A JSON list, with just the digits that tell each float from its neighbours.
[[nodiscard]] std::string vector_json(std::span<const float> vector);

}  // namespace minnow::engine
