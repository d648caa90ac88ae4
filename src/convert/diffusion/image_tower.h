#pragma once

#include <filesystem>
#include <string>

#include "graph/graph.h"
#include "load/checkpoint/checkpoint.h"

namespace minnow::convert {

/// The vision tower of an image model's text encoder, which edits with reference images need.
struct ImageTower {
  Graph graph;
  std::string config;  // The text of its settings' file.
};

/// `processor` is the folder of the pipeline's image processor. Throws, naming the cause, if the
/// encoder's tower is incomplete or is not one that bundles' hosts can run.
[[nodiscard]] ImageTower build_image_tower(const load::Checkpoint& encoder,
                                           const std::filesystem::path& processor);

}  // namespace minnow::convert
