#pragma once

#include <cstdint>
#include <future>
#include <memory>

#include "base/file_watch.h"
#include "graph/graph.h"
#include "llm/media.h"
#include "llm/settings.h"
#include "load/checkpoint/checkpoint.h"
#include "vision/pixel_scale.h"
#include "vision/tower_encoder.h"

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
[[nodiscard]] Config image_processor(const Checkpoint& checkpoint);
[[nodiscard]] Config image_processor(const std::filesystem::path& folder);

/// From those settings. The mean and the deviation are each half of white unless they are stated.
[[nodiscard]] vision::PixelScale read_pixel_scale(const Config& processor);

/// `graph` as a tower that runs where the host's decoder does.
[[nodiscard]] vision::Tower hosted_tower(const Checkpoint& checkpoint, Graph graph,
                                         const TowerHost& host);

}  // namespace minnow::load
