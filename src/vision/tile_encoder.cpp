#include "vision/tile_encoder.h"

#include <array>
#include <utility>

#include "base/error.h"

namespace minnow::vision {
namespace {

std::vector<float> colour_planes(const image::Image& tile, const PixelScale& pixels) {
  std::vector<float> planes;
  planes.reserve(tile.pixels.size());
  for (int channel = 0; channel < 3; ++channel) {
    for (size_t i = channel; i < tile.pixels.size(); i += 3) {
      planes.push_back(pixels.value(tile.pixels[i], channel));
    }
  }
  return planes;
}

}  // namespace

int64_t rows_per_tile(const Graph& tower) {
  const Dim rows = tower.values[tower.outputs[tower.find_output(kRowsOutput)].value].shape[0];
  if (rows.is_constant() && rows.constant() > 0) return rows.constant();
  throw Error(ErrorCode::kUnsupported, "the vision encoder gives no fixed number of rows");
}

TileEncoder::TileEncoder(Tower tower, const TileFormat& format, TileStyle style)
    : TowerEncoder(std::move(tower)), format_(format), style_(std::move(style)) {}

llm::MediaMarker TileEncoder::marker(const text::Tokenizer& /*tokenizer*/) const {
  return style_.marker;
}

TilePlan TileEncoder::plan(image::Size size) const {
  image::validate_size(size.width, size.height);
  return style_.plan(size);
}

image::Scaling TileEncoder::scaling(image::Size size) const { return plan(size).fitted; }

llm::MediaLayout TileEncoder::layout(const image::Image& image) const {
  image::validate(image);
  return style_.layout(plan(image.original_size()).grid);
}

llm::MediaRows TileEncoder::run(const image::Image& image, Passes& passes) const {
  const std::vector<image::Image> tiles =
      cut_tiles(image, plan(image.original_size()), format_.side);
  passes.expect(std::ssize(tiles));
  llm::MediaRows rows;
  for (const image::Image& tile : tiles) {
    const std::vector<float> planes = colour_planes(tile, format_.pixels);
    passes.run(std::array{Passes::Input{kTileInput, planes.data()}});
    passes.append(kRowsOutput, rows.embeddings, format_.decoder_scale);
  }
  return rows;
}

}  // namespace minnow::vision
