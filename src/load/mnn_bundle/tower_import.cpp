#include "load/mnn_bundle/tower_import.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "vision/gemma4_encoder.h"
#include "vision/qwen_encoder.h"
#include "vision/tile_encoder.h"

namespace minnow::load {
namespace {

namespace qwen_port = vision::qwen_port;

/// The longer side of a grid of kMaxTokens, at the greatest aspect ratio, stays below this.
constexpr int64_t kMaxQwenGridSide = 2048;

// MNN takes an Attention op with no mask to be causal, but exporter 3.2.0 left a tower's out.
constexpr mnn::ImportOptions kTowerImport{.causal_without_mask = false};

bool has_qwen_inputs(const std::set<std::string>& names) {
  using namespace qwen_port;
  const std::set<std::string> known = {kPatches,    kPixels,       kPositions,  kMask,
                                       kTableCells, kTableWeights, kWindowOrder};
  return std::ranges::includes(known, names) &&
         names.contains(kPatches) != names.contains(kPixels) && names.contains(kPositions) &&
         names.contains(kTableCells) == names.contains(kTableWeights);
}

ValueId bind_qwen_input(GraphBuilder& builder, const mnn::ModelFile& file,
                        const mnn::InputInfo& input, const Shape& grid, int token_side) {
  using namespace qwen_port;
  const Dim tokens = product(grid);
  const Dim patches = tokens * vision::kGroupPatches;
  const std::string& name = input.name;
  if (name == kPatches) return builder.input(name, DType::kF32, {patches, input.dims.back()});
  if (name == kPixels) {
    return builder.input(name, DType::kF32,
                         {vision::kFrames, 3, grid[0] * token_side, grid[1] * token_side});
  }
  if (name == kPositions) return builder.input(name, DType::kI32, {2, patches});
  if (name == kTableCells) return builder.input(name, DType::kI32, {4, patches});
  if (name == kTableWeights) return builder.input(name, DType::kF32, {4, patches});
  if (name == kWindowOrder) return builder.input(name, DType::kI32, {tokens});
  if (file.find_input(kWindowOrder) != nullptr) {
    return builder.input(name, DType::kF32, {2, 1, patches, patches});
  }
  return builder.mask({MaskRule{}}, {1, patches, patches});
}

/// Imports the tower. Its rows become the output [`count`, width], where `count` may be -1.
Graph import_tower_rows(GraphBuilder& builder, const mnn::ModelFile& file, mnn::BindInput bind,
                        const Dim& count, int64_t width) {
  std::vector<std::string> wanted = {vision::kRowsOutput};
  if (file.has_output(qwen_port::kDeepstack)) wanted.emplace_back(qwen_port::kDeepstack);
  const std::vector<ValueId> outputs = file.import_into(builder, bind, wanted, kTowerImport);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Dim row = builder.extent(outputs[i], -1);
    if (row.is_constant() && row.constant() != width) {
      throw Error(ErrorCode::kBadModel, "{}: it gives rows of {} but the text model takes {}",
                  file.path().string(), row.constant(), width);
    }
    Shape shape{count, width};
    if (i > 0) shape.insert(shape.begin(), builder.extent(outputs[i], 0));
    builder.output(wanted[i], builder.reshape(outputs[i], shape));
  }
  return builder.finish();
}

}  // namespace

TowerInputs classify_tower(const mnn::ModelFile& file, std::string_view model_name) {
  using Names = std::set<std::string>;
  Names names;
  for (const mnn::InputInfo& input : file.inputs()) names.insert(input.name);
  if (has_qwen_inputs(names)) return TowerInputs::kQwen;
  if (names == Names{vision::gemma4_port::kPatches, vision::gemma4_port::kPositions}) {
    return TowerInputs::kGemma4;
  }
  if (names == Names{"input_images"} || names == Names{"pixel_values"}) return TowerInputs::kTile;
  throw Error(
      ErrorCode::kUnsupported,
      "{}: the vision encoder of {} takes {}; Minnow runs those of Qwen-VL, Qwen3.5, Gemma, "
      "SmolVLM, LFM2-VL, InternVL and FastVLM",
      file.path().string(), model_name, fmt::join(names, ", "));
}

int declared_patch_side(const mnn::ModelFile& file, std::string_view input, int planes) {
  const std::vector<int64_t>& dims = file.find_input(input)->dims;
  for (int side = 1; side <= kMaxPatchSide && !dims.empty(); ++side) {
    if (dims.back() == int64_t{planes} * side * side) return side;
  }
  throw Error(ErrorCode::kUnsupported, "{}: its patches are not squares of {} values a pixel",
              file.path().string(), planes);
}

Graph import_qwen_tower(const mnn::ModelFile& file, int token_side, int64_t width) {
  GraphBuilder builder;
  // Rounding a small picture up can overshoot the budget, but never this far.
  const Shape grid = file.find_input(qwen_port::kPixels) != nullptr
                         ? Shape{builder.symbol("rows", {1, kMaxQwenGridSide}),
                                 builder.symbol("columns", {1, kMaxQwenGridSide})}
                         : Shape{builder.symbol("tokens", {1, 2 * vision::kMaxTokens})};
  const auto bind = [&](const mnn::InputInfo& input) {
    return bind_qwen_input(builder, file, input, grid, token_side);
  };
  return import_tower_rows(builder, file, bind, product(grid), width);
}

Graph import_gemma4_tower(const mnn::ModelFile& file, int64_t width) {
  using vision::Gemma4Format;
  GraphBuilder builder;
  const Dim tokens = builder.symbol("tokens", {1, Gemma4Format::kMostTokens});
  const Dim patches = tokens * Gemma4Format::kPooledSide * Gemma4Format::kPooledSide;
  const auto bind = [&](const mnn::InputInfo& input) {
    return input.name == vision::gemma4_port::kPatches
               ? builder.input(input.name, DType::kF32, {1, patches, input.dims.back()})
               : builder.input(input.name, DType::kI32, {1, patches, 2});
  };
  return import_tower_rows(builder, file, bind, tokens, width);
}

Graph import_tile_tower(const mnn::ModelFile& file, int side, int64_t width) {
  GraphBuilder builder;
  const auto bind = [&](const mnn::InputInfo& /*input*/) {
    return builder.input(vision::kTileInput, DType::kF32, {1, 3, side, side});
  };
  return import_tower_rows(builder, file, bind, -1, width);
}

}  // namespace minnow::load
