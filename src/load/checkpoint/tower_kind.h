#pragma once

#include <cstdint>
#include <future>
#include <memory>

#include "base/file_watch.h"
#include "graph/graph.h"
#include "llm/media.h"
#include "llm/settings.h"
#include "load/checkpoint/checkpoint.h"

namespace minnow::load {

/// What a model that is being loaded lends to its encoder of pictures.
struct TowerHost {
  std::shared_future<text::Tokenizer> tokenizer;
  const llm::Settings& settings;
  std::shared_ptr<Backend> backend;
  std::shared_ptr<FileWatch> files;
};

/// One design of vision tower, which a Family points to. If `build` or `make_encoder` throws, the
/// model still runs text, and the error is its reason for refusing pictures.
struct TowerKind {
  /// Moves the tower's tensors under kTowerPrefix.
  void (*name_tensors)(safetensors::TensorSet& tensors);
  /// Takes settings from `checkpoint`, and weights only from `tensors`. It is called once to learn
  /// what to quantise, and then at each load.
  Graph (*build)(const Checkpoint& checkpoint, const TensorSource& tensors);
  std::shared_ptr<llm::MediaEncoder> (*make_encoder)(const Checkpoint& checkpoint, Graph graph,
                                                     const TowerHost& host);
  /// From `vision_config`: how many of the decoder's first layers get rows of their own added.
  int64_t (*deepstack_layers)(const Config& config) = nullptr;
};

/// The settings of its image processor, from either file that may hold them; empty if neither does.
[[nodiscard]] inline Config image_processor(const Checkpoint& checkpoint) {
  const Config combined = Config::read_if_present(checkpoint.folder / "processor_config.json");
  return combined.has("image_processor")
             ? combined.section("image_processor")
             : Config::read_if_present(checkpoint.folder / "preprocessor_config.json");
}

}  // namespace minnow::load
