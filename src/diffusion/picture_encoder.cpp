#include "diffusion/picture_encoder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "compile/fold_padding.h"
#include "diffusion/sources.h"

namespace minnow::diffusion {
namespace {

constexpr int64_t kPixelChannels = 4;

mnn::ModelFile open_picture_encoder(const Bundle& bundle) {
  const std::filesystem::path path = bundle.folder / kPictureEncoderFile;
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    throw Error(ErrorCode::kUnsupported,
                "this bundle cannot take pictures, since it has no {}; if it came from a hub, "
                "`minnow pull NAME` fetches that file, and `minnow convert` writes one",
                kPictureEncoderFile);
  }
  return mnn::ModelFile(path);
}

Graph import_picture_encoder(const Bundle& bundle) {
  const mnn::ModelFile file = open_picture_encoder(bundle);
  GraphBuilder b;
  const Dim height = b.symbol("height");
  const Dim width = b.symbol("width");
  const ValueId pixels = b.input("pixels", DType::kF32,
                                 {1, height * kLatentScale, width * kLatentScale, kPixelChannels});
  Graph graph = import_network(file, b, {{"image", b.transpose(pixels, {0, 3, 1, 2})}}, "moments");

  const int64_t channels = bundle.latent_channels;
  ValueId moments = std::exchange(graph.outputs, {})[0].value;
  GraphBuilder rest(std::move(graph));
  try {
    moments = rest.transpose(rest.reshape(moments, {1, 2 * channels, height, width}), {0, 2, 3, 1});
  } catch (const Error& error) {
    throw error.within(file.path().string());
  }
  const ValueId centred = rest.binary(BinaryFn::kSub, rest.slice(moments, 3, 0, channels),
                                      rest.floats(bundle.latent_mean, {channels}));
  rest.output("latents", rest.binary(BinaryFn::kDiv, centred,
                                     rest.floats(bundle.latent_deviation, {channels})));
  return fold_padding(rest.finish());
}

}  // namespace

PictureEncoder::PictureEncoder(const Bundle& bundle, Device device, int64_t band_bytes)
    : bands_(import_picture_encoder(bundle), std::move(device), band_bytes) {}

std::vector<float> PictureEncoder::encode(const image::Image& picture,
                                          const Monitor& monitor) const {
  std::vector<float> values(picture.pixels.size());
  std::ranges::transform(picture.pixels, values.begin(),
                         [](uint8_t byte) { return static_cast<float>(byte) / 255 * 2 - 1; });
  std::vector<float> latents;
  bands_.run("Reading the picture", values, grid_of(picture), monitor,
             [&](int64_t /*row*/, std::span<const float> row) {
               latents.insert(latents.end(), row.begin(), row.end());
             });
  require_finite(latents, "the picture's latents");
  return latents;
}

int64_t PictureEncoder::memory_needed(const Grid& grid) const {
  return bands_.memory_needed(grid) +
         grid.pixels() * kLatentScale * kLatentScale * kPixelChannels * int64_t{sizeof(float)};
}

}  // namespace minnow::diffusion
