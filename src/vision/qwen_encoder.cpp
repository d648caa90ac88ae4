#include "vision/qwen_encoder.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/memory.h"

namespace minnow::vision {
namespace {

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

QwenEncoder::QwenEncoder(Tower tower, const PatchFormat& format, const PictureTokens& tokens,
                         int64_t budget)
    : TowerEncoder(std::move(tower)), format_(format), tokens_(tokens) {
  format_.max_pixels = std::min(format_.max_pixels, budget > 0 ? budget : kDefaultImagePixels);
  format_.min_pixels = std::min(format_.min_pixels, format_.max_pixels);
}

// The family's templates write the start and the end themselves.
llm::MediaMarker QwenEncoder::marker(const text::Tokenizer& tokenizer) const {
  const std::string_view pad = tokenizer.bytes(tokens_.pad);
  return {.text = std::string(pad),
          .in_message = fmt::format("{}{}{}", tokenizer.bytes(tokens_.start), pad,
                                    tokenizer.bytes(tokens_.end))};
}

PictureGrid QwenEncoder::grid_of(const image::Image& image) const {
  image::validate(image);
  const image::Size size = image.original_size();
  return fit_grid(format_, size.width, size.height);
}

image::Scaling QwenEncoder::scaling(image::Size size) const {
  const PictureGrid grid = fit_grid(format_, size.width, size.height);
  return {.size = {grid.columns * format_.token_side(), grid.rows * format_.token_side()}};
}

llm::MediaLayout QwenEncoder::layout(const image::Image& image) const {
  const PictureGrid grid = grid_of(image);
  llm::MediaLayout layout;
  layout.add_embedded(tokens_.pad, token_count(grid));
  layout.advance = std::max(grid.rows, grid.columns);
  layout.positions.reserve(layout.ids.size());
  for (int row = 0; row < grid.rows; ++row) {
    for (int column = 0; column < grid.columns; ++column) {
      layout.positions.push_back({0, row, column});
    }
  }
  return layout;
}

llm::MediaRows QwenEncoder::run(const image::Image& image, Passes& passes) const {
  using namespace qwen_port;
  const PictureGrid grid = grid_of(image);
  const bool takes_pixels = passes.takes(kPixels);
  const Windows windows = passes.takes(kWindowOrder) ? windows_within_memory(grid) : Windows{};
  const TableBlend blend =
      passes.takes(kTableCells) ? blend_table(grid, format_.table_side) : TableBlend{};
  const std::vector<float> values =
      takes_pixels ? still_frames(format_, image, grid) : cut_patches(format_, image, grid);
  const std::vector<int32_t> positions = patch_positions(grid);
  passes.run(std::to_array<Passes::Input>({{takes_pixels ? kPixels : kPatches, values.data()},
                                           {kPositions, positions.data()},
                                           {kTableCells, blend.cells.data()},
                                           {kTableWeights, blend.weights.data()},
                                           {kWindowOrder, windows.order.data()},
                                           {kMask, windows.masks.data()}}),
             takes_pixels ? std::vector<int64_t>{grid.rows, grid.columns}
                          : std::vector{token_count(grid)});
  llm::MediaRows rows;
  passes.append(kRowsOutput, rows.embeddings);
  passes.append(kDeepstack, rows.deepstack);
  return rows;
}

}  // namespace minnow::vision
