#pragma once

#include <cstdint>

#include "formats/mnn/model_file.h"
#include "graph/graph.h"

// A bundle's visual.mnn as the graph that an encoder of src/vision takes. No weight is read. Each
// import throws unless the tower's rows have `width` elements.

namespace minnow::load {

enum class TowerInputs : uint8_t {
  kQwen,    // Patches or pixels, with their positions.
  kGemma4,  // Patches that are pooled, with their positions.
  kTile,    // One square picture.
};

/// Throws kUnsupported, naming the inputs, for a tower of any other kind.
[[nodiscard]] TowerInputs classify_tower(const mnn::ModelFile& file, std::string_view model_name);

/// The side of the square patches that `input` declares, each with `planes` values for a pixel.
[[nodiscard]] int declared_patch_side(const mnn::ModelFile& file, std::string_view input,
                                      int planes);
constexpr int kMaxPatchSide = 64;

[[nodiscard]] Graph import_qwen_tower(const mnn::ModelFile& file, int token_side, int64_t width);
[[nodiscard]] Graph import_gemma4_tower(const mnn::ModelFile& file, int64_t width);
/// Its output is [rows, width].
[[nodiscard]] Graph import_tile_tower(const mnn::ModelFile& file, int side, int64_t width);

}  // namespace minnow::load
