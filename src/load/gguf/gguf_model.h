#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "embed/encoder_parts.h"
#include "formats/gguf/file.h"
#include "load/checkpoint/config.h"

namespace minnow::load {

/// A GGUF file, with its settings ready to be read. Threads may share one.
struct GgufModel {
  /// Refuses a file that is only part of a model, such as an adapter or a vision tower.
  explicit GgufModel(const std::filesystem::path& path);

  /// Empty for a model that generates text.
  [[nodiscard]] std::optional<embed::Task> encoder_task() const;
  /// Throws kUnsupported unless it is an embedding model's.
  [[nodiscard]] embed::Pooling pooling() const;

  gguf::File file;
  Config all;                // Its sections are the first words of the keys.
  std::string architecture;  // As llama.cpp names it.
  Config network;            // The section of that name.
  Config tokens;             // The section "tokenizer".
};

}  // namespace minnow::load
