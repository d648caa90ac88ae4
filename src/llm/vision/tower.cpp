#include "llm/vision/tower.h"

#include <algorithm>
#include <cmath>

#include "base/finite.h"
#include "base/json.h"
#include "base/memory.h"

namespace minnow::llm {
namespace {

constexpr const char* kPatches = "patches";
constexpr const char* kPixels = "pixel_values";  // In place of patches, from exporter 3.6.2.
constexpr const char* kPositions = "position_ids";
constexpr const char* kMask = "attention_mask";
constexpr const char* kTableCells = "idx_tensor";  // Qwen3-VL and Qwen3.5.
constexpr const char* kTableWeights = "weight_tensor";
constexpr const char* kWindowOrder = "window_index";  // Qwen2.5-VL.
constexpr const char* kEmbeddings = "image_embeds";
constexpr const char* kDeepstack = "deepstack_feature";  // Qwen3-VL.

/// Every model of the family stops here; older bundles do not record it.
constexpr int64_t kMaxTokens = 16384;
/// The longer side of a grid of that many tokens, at the greatest aspect ratio, stays below this.
constexpr int64_t kMaxGridSide = 2048;
constexpr int kMaxPatchSide = 64;
constexpr int kMaxTableSide = 4096;

int64_t bounded_key(const Bundle& bundle, std::string_view key, int64_t fallback, int64_t most) {
  const int64_t value = bundle.integer(key).value_or(fallback);
  if (value < 1 || value > most) {
    throw Error(ErrorCode::kBadModel, "{}: the vision encoder needs \"{}\", from 1 to {}",
                bundle.source_of(key), key, most);
  }
  return value;
}

std::array<float, 3> colour_key(const Bundle& bundle, std::string_view key,
                                const std::array<float, 3>& fallback) {
  const Json* list = bundle.find(key);
  if (list == nullptr) return fallback;
  if (!list->is_array() || list->size() != 3 || !std::ranges::all_of(*list, &Json::is_number)) {
    throw Error(ErrorCode::kBadModel, "{}: \"{}\" must be three numbers", bundle.source_of(key),
                key);
  }
  return list->get<std::array<float, 3>>();
}

int patch_side_of(const mnn::ModelFile& file) {
  const std::vector<int64_t>& dims = file.find_input(kPatches)->dims;
  for (int side = 1; side <= kMaxPatchSide && dims.size() == 2; ++side) {
    if (dims[1] == kPatchPlanes * side * side) return side;
  }
  throw Error(ErrorCode::kUnsupported, "{}: its patches are not two square RGB frames",
              file.path().string());
}

// A graph that cuts the patches itself declares no size, so the bundle states it.
int stated_patch_side(const Bundle& bundle, int usual_side) {
  const Json* processor = bundle.find("vision_processor");
  const auto stated = [&](const char* key, int64_t fallback) {
    return processor != nullptr ? processor->value(key, Json(fallback)) : Json(fallback);
  };
  const auto refusal = [&](const char* key, const Json& value) {
    return Error(ErrorCode::kUnsupported,
                 "{}: a vision encoder whose '{}' is {:.60} is not supported",
                 bundle.source_of("vision_processor"), key, dump_json(value));
  };
  const Json merged =
      stated("spatial_merge_size", bundle.integer("vision_merge_size").value_or(kGroupSide));
  if (merged != kGroupSide) throw refusal("spatial_merge_size", merged);
  const Json frames = stated("temporal_patch_size", kFrames);
  if (frames != kFrames) throw refusal("temporal_patch_size", frames);
  const Json side = stated("patch_size", usual_side);
  if (!side.is_number_integer() || side < 1 || side > kMaxPatchSide) {
    throw refusal("patch_size", side);
  }
  return side.get<int>();
}

std::vector<float> finite_output(const Runner& runner, int output) {
  if (output < 0) return {};
  const std::span<const float> values = runner.floats(output);
  if (!all_finite(values)) {
    throw Error(ErrorCode::kNumeric,
                "the vision encoder gave values that are not finite; its weights may be damaged");
  }
  return {values.begin(), values.end()};
}

Windows windows_within_memory(PictureGrid grid) {
  const int64_t patches = token_count(grid) * kGroupPatches;
  if (const int64_t bytes = 2 * patches * patches * int64_t{sizeof(float)};
      bytes > available_memory()) {
    throw Error(ErrorCode::kOutOfMemory,
                "an image of {} tokens needs {} MB of masks in this model; lower the pixel budget",
                token_count(grid), bytes / 1'000'000);
  }
  return make_windows(grid);
}

}  // namespace

Tower::Tower(const Bundle& bundle) : file_(bundle.file("visual_model", "visual.mnn")) {
  check_inputs(bundle);
  const bool has_table = has_input(kTableCells);
  if (has_table) table_side_ = bounded_key(bundle, "num_grid_per_side", 0, kMaxTableSide);
  format_.patch_side =
      has_input(kPixels) ? stated_patch_side(bundle, has_table ? 16 : 14) : patch_side_of(file_);
  const int64_t token_pixels = format_.token_side() * format_.token_side();
  const int64_t most = kMaxTokens * token_pixels;
  format_.min_pixels =
      bounded_key(bundle, "image_min_pixels", (has_table ? 64 : 4) * token_pixels, most);
  format_.max_pixels = std::min(most, bounded_key(bundle, "image_max_pixels", most, INT64_MAX));
  // The defaults are CLIP's, as in Qwen2-VL.
  format_.mean = colour_key(bundle, "image_mean", {122.7709383F, 116.7460125F, 104.09373615F});
  format_.scale = colour_key(bundle, "image_norm", {0.01459843F, 0.01500777F, 0.01422007F});
}

void Tower::check_inputs(const Bundle& bundle) const {
  constexpr std::array kKnown = {kPatches,    kPixels,       kPositions,  kMask,
                                 kTableCells, kTableWeights, kWindowOrder};
  bool usable = has_input(kPatches) != has_input(kPixels) && has_input(kPositions) &&
                has_input(kTableCells) == has_input(kTableWeights);
  std::string names;
  for (const mnn::InputInfo& input : file_.inputs()) {
    usable &= std::ranges::find(kKnown, input.name) != kKnown.end();
    names.append(names.empty() ? "" : ", ").append(input.name);
  }
  if (usable) return;
  throw Error(ErrorCode::kUnsupported,
              "{}: the vision encoder of {} takes {}; Minnow runs only those of the Qwen-VL and "
              "Qwen3.5 kind, which take patches or pixels with their positions",
              file_.path().string(), bundle.text("model_type").value_or("this model"), names);
}

ValueId Tower::bind(GraphBuilder& builder, const mnn::InputInfo& input, const Shape& grid) const {
  const Dim tokens = product(grid);
  const Dim patches = tokens * kGroupPatches;
  const std::string& name = input.name;
  if (name == kPatches) return builder.input(name, DType::kF32, {patches, input.dims[1]});
  if (name == kPixels) {
    const int side = format_.token_side();
    return builder.input(name, DType::kF32, {kFrames, 3, grid[0] * side, grid[1] * side});
  }
  if (name == kPositions) return builder.input(name, DType::kI32, {2, patches});
  if (name == kTableCells) return builder.input(name, DType::kI32, {4, patches});
  if (name == kTableWeights) return builder.input(name, DType::kF32, {4, patches});
  if (name == kWindowOrder) return builder.input(name, DType::kI32, {tokens});
  if (has_input(kWindowOrder)) return builder.input(name, DType::kF32, {2, 1, patches, patches});
  return builder.mask({MaskRule{}}, {1, patches, patches});
}

Graph Tower::import(int64_t width) const {
  GraphBuilder builder;
  // Rounding a small picture up can overshoot the budget, but never this far.
  const Shape grid = has_input(kPixels) ? Shape{builder.symbol("rows", {1, kMaxGridSide}),
                                                builder.symbol("columns", {1, kMaxGridSide})}
                                        : Shape{builder.symbol("tokens", {1, 2 * kMaxTokens})};
  const Dim tokens = product(grid);
  std::vector<std::string> wanted = {kEmbeddings};
  if (file_.has_output(kDeepstack)) wanted.emplace_back(kDeepstack);
  const std::vector<ValueId> outputs = file_.import_into(
      builder, [&](const mnn::InputInfo& input) { return bind(builder, input, grid); }, wanted);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Dim row = builder.extent(outputs[i], -1);
    if (row.is_constant() && row.constant() != width) {
      throw Error(ErrorCode::kBadModel, "{}: it gives rows of {} but the text model takes {}",
                  file_.path().string(), row.constant(), width);
    }
    const Dim layers = i == 0 ? Dim(1) : builder.extent(outputs[i], 0);
    builder.output(wanted[i], builder.reshape(outputs[i], {layers, tokens, width}));
  }
  return builder.finish();
}

PictureEmbeddings Tower::run(const Graph& graph, Runner& runner, const image::Image& image,
                             PictureGrid grid, const CancelToken* cancel) const {
  const Windows windows = has_input(kWindowOrder) ? windows_within_memory(grid) : Windows{};
  const TableBlend blend = table_side_ > 0 ? blend_table(grid, table_side_) : TableBlend{};
  const std::vector<float> values =
      has_input(kPixels) ? still_frames(format_, image, grid) : cut_patches(format_, image, grid);
  const std::vector<int32_t> positions = patch_positions(grid);

  std::vector<const void*> inputs(graph.inputs.size());
  const auto feed = [&](const char* name, const void* data) {
    if (const int input = graph.find_input(name); input >= 0) inputs[input] = data;
  };
  feed(kPatches, values.data());
  feed(kPixels, values.data());
  feed(kPositions, positions.data());
  feed(kTableCells, blend.cells.data());
  feed(kTableWeights, blend.weights.data());
  feed(kWindowOrder, windows.order.data());
  feed(kMask, windows.masks.data());
  const std::vector<int64_t> symbols = has_input(kPixels)
                                           ? std::vector<int64_t>{grid.rows, grid.columns}
                                           : std::vector{token_count(grid)};
  try {
    runner.run({.symbols = symbols, .inputs = inputs, .cancel = cancel});
    return {.embeddings = finite_output(runner, graph.find_output(kEmbeddings)),
            .deepstack = finite_output(runner, graph.find_output(kDeepstack))};
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    throw error.within(file_.path().string());
  }
}

}  // namespace minnow::llm
