#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "embed/encoder.h"
#include "engine/models.h"

// What a list of models tells of each one. None of it needs a conversion or a load.

namespace minnow::engine {

enum class ModelKind : uint8_t { kChat, kImage, kEmbedding, kReranker };

/// What is not known is empty or 0.
struct ModelCard {
  std::string family;   // Hugging Face's `model_type`.
  std::string backend;  // That runs it, once it has been opened.
  int64_t parameters = 0;
  int weight_bits = 0;  // Of most of the weights. A checkpoint's are known once it is converted.
  int64_t width = 0;    // Of an embedding.
  int64_t context = 0;  // In tokens. Loading shortens it if memory is short.
  bool sees_images = false;  // Of an image model: whether it reads reference pictures.
  bool thinks = false;
  bool fills_gaps = false;  // Whether it has the tokens for fill-in-the-middle.
};

/// Where and how a model is stored.
struct ModelStorage {
  std::filesystem::path path;
  std::string format;    // "mnn", "safetensors" or "gguf".
  int64_t bytes = 0;     // Without what was converted or packed from it.
  int64_t modified = 0;  // In Unix seconds.
};

// Each `path` is one that locate() has given.

/// Throws, with the reason, for a checkpoint of an architecture that Minnow does not run.
[[nodiscard]] ModelKind kind_of_model(const std::filesystem::path& path);

[[nodiscard]] ModelStorage storage_of(const std::filesystem::path& path);

/// All that a checkpoint has, its vision tower's too. It is 0 for any other model.
[[nodiscard]] int64_t checkpoint_parameters(const std::filesystem::path& path);

/// It reads the tokenizer. Files that are damaged give an empty card; loading will say why.
[[nodiscard]] ModelCard read_card(const std::filesystem::path& path, ModelKind kind,
                                  const llm::Overrides& flags);

/// `loaded` may be null; it saves reading the tokenizer again.
[[nodiscard]] ModelCard make_card(const OpenedModel& opened, const llm::ModelFacts& facts,
                                  const llm::Model* loaded);
[[nodiscard]] ModelCard make_card(const embed::Encoder& encoder);

}  // namespace minnow::engine
