#include "vision/tower.h"

#include <algorithm>
#include <cmath>

#include "base/finite.h"
#include "base/memory.h"

namespace minnow::vision {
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

/// The longer side of a grid of kMaxTokens, at the greatest aspect ratio, stays below this.
constexpr int64_t kMaxGridSide = 2048;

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

Tower::Tower(const std::filesystem::path& file, std::string_view model_name) : file_(file) {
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
              file_.path().string(), model_name, names);
}

bool Tower::has_table() const { return has_input(kTableCells); }

std::optional<int> Tower::patch_side() const {
  if (has_input(kPixels)) return std::nullopt;
  const std::vector<int64_t>& dims = file_.find_input(kPatches)->dims;
  for (int side = 1; side <= kMaxPatchSide && dims.size() == 2; ++side) {
    if (dims[1] == kPatchPlanes * side * side) return side;
  }
  throw Error(ErrorCode::kUnsupported, "{}: its patches are not two square RGB frames",
              file_.path().string());
}

ValueId Tower::bind(GraphBuilder& builder, const mnn::InputInfo& input, const Shape& grid,
                    int token_side) const {
  const Dim tokens = product(grid);
  const Dim patches = tokens * kGroupPatches;
  const std::string& name = input.name;
  if (name == kPatches) return builder.input(name, DType::kF32, {patches, input.dims[1]});
  if (name == kPixels) {
    return builder.input(name, DType::kF32,
                         {kFrames, 3, grid[0] * token_side, grid[1] * token_side});
  }
  if (name == kPositions) return builder.input(name, DType::kI32, {2, patches});
  if (name == kTableCells) return builder.input(name, DType::kI32, {4, patches});
  if (name == kTableWeights) return builder.input(name, DType::kF32, {4, patches});
  if (name == kWindowOrder) return builder.input(name, DType::kI32, {tokens});
  if (has_input(kWindowOrder)) return builder.input(name, DType::kF32, {2, 1, patches, patches});
  return builder.mask({MaskRule{}}, {1, patches, patches});
}

Graph Tower::import(const PatchFormat& format, int64_t width) const {
  GraphBuilder builder;
  // Rounding a small picture up can overshoot the budget, but never this far.
  const Shape grid = has_input(kPixels) ? Shape{builder.symbol("rows", {1, kMaxGridSide}),
                                                builder.symbol("columns", {1, kMaxGridSide})}
                                        : Shape{builder.symbol("tokens", {1, 2 * kMaxTokens})};
  const Dim tokens = product(grid);
  std::vector<std::string> wanted = {kEmbeddings};
  if (file_.has_output(kDeepstack)) wanted.emplace_back(kDeepstack);
  const std::vector<ValueId> outputs = file_.import_into(
      builder,
      [&](const mnn::InputInfo& input) { return bind(builder, input, grid, format.token_side()); },
      wanted);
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

llm::MediaRows Tower::run(const Graph& graph, Runner& runner, const PatchFormat& format,
                          const image::Image& image, PictureGrid grid,
                          const std::filesystem::path& file, const CancelToken* cancel) {
  const auto has_input = [&](const char* name) { return graph.find_input(name) >= 0; };
  const Windows windows = has_input(kWindowOrder) ? windows_within_memory(grid) : Windows{};
  const TableBlend blend =
      has_input(kTableCells) ? blend_table(grid, format.table_side) : TableBlend{};
  const std::vector<float> values =
      has_input(kPixels) ? still_frames(format, image, grid) : cut_patches(format, image, grid);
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
    throw error.within(file.string());
  }
}

}  // namespace minnow::vision
