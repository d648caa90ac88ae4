#include "diffusion/decoder.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace minnow::diffusion {
namespace {

constexpr int kColours = 4;

Graph import_decoder(const Bundle& bundle) {
  GraphBuilder b;
  const Dim height = b.symbol("height");
  const Dim width = b.symbol("width");
  const int64_t channels = bundle.latent_channels;
  ValueId latents = b.input("latents", DType::kF32, {1, height, width, channels});
  latents = b.mul(latents, b.floats(bundle.latent_deviation, {channels}));
  latents = b.add(latents, b.floats(bundle.latent_mean, {channels}));
  Graph graph =
      import_network(bundle.decoder, b, {{"latents", b.transpose(latents, {0, 3, 1, 2})}}, "image");

  // Stating the shape also settles sizes that the graph reads from data.
  const Shape wanted{1, kColours, height * kLatentScale, width * kLatentScale};
  const ValueId picture = std::exchange(graph.outputs, {})[0].value;
  GraphBuilder rest(std::move(graph));
  try {
    if (rest.shape(picture) != wanted && rest.extent(picture, 1) != kColours) {
      throw Error(ErrorCode::kUnsupported, "its output {} is not RGBA",
                  to_string(rest.shape(picture)));
    }
    rest.output("image", rest.transpose(rest.reshape(picture, wanted), {0, 2, 3, 1}));
  } catch (const Error& error) {
    throw error.within(bundle.decoder.path().string());
  }
  return rest.finish();
}

}  // namespace

Decoder::Decoder(const Bundle& bundle, Device device, int64_t band_bytes)
    : bands_(import_decoder(bundle), std::move(device), band_bytes) {}

image::Image Decoder::decode(std::span<const float> latents, const Grid& grid,
                             const Monitor& monitor) const {
  image::Image picture =
      image::make_image(grid.width * kLatentScale, grid.height * kLatentScale, kColours);
  bands_.run("Decoding", latents, grid, monitor, [&](int64_t row, std::span<const float> values) {
    require_finite(values, "the decoded pixels");
    std::ranges::transform(values, picture.row(static_cast<int>(row * kLatentScale)),
                           [](float value) {
                             return static_cast<uint8_t>(
                                 std::nearbyint(std::clamp(value / 2 + 0.5F, 0.0F, 1.0F) * 255));
                           });
  });
  return picture;
}

}  // namespace minnow::diffusion
