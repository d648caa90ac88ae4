#include "vision/gemma4_encoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace minnow::vision {

Gemma4Encoder::Gemma4Encoder(Tower tower, const Gemma4Format& format, int64_t budget)
    : TowerEncoder(std::move(tower)),
      format_(format),
      most_tokens_(budget > 0
                       ? std::clamp<int64_t>(budget / token_pixels(), 1, Gemma4Format::kMostTokens)
                       : Gemma4Format::kDefaultTokens) {}

llm::MediaMarker Gemma4Encoder::marker(const text::Tokenizer& tokenizer) const {
  const std::string pad(tokenizer.bytes(format_.tokens.pad));
  return {.text = pad, .in_message = pad};
}

// The order of operations is that of transformers, since a last bit can decide a floor.
image::Scaling Gemma4Encoder::scaling(image::Size size) const {
  image::validate_size(size.width, size.height);
  const double factor = std::sqrt(static_cast<double>(most_tokens_ * token_pixels()) /
                                  static_cast<double>(size.area()));
  auto columns = static_cast<int>(factor * size.width / token_side());
  auto rows = static_cast<int>(factor * size.height / token_side());
  // A picture too narrow for one token's side is a single line of tokens.
  const auto line = [&](int length, int breadth) {
    return static_cast<int>(std::clamp<int64_t>(length / breadth, 1, most_tokens_));
  };
  if (rows == 0 || columns == 0) {
    columns = line(size.width, size.height);
    rows = line(size.height, size.width);
  }
  return {.size = {columns * token_side(), rows * token_side()}};
}

llm::MediaLayout Gemma4Encoder::layout(const image::Image& image) const {
  image::validate(image);
  llm::MediaLayout layout;
  layout.add(format_.tokens.start);
  layout.add_embedded(format_.tokens.pad,
                      scaling(image.original_size()).size.area() / token_pixels());
  layout.add(format_.tokens.end);
  return layout;
}

llm::MediaRows Gemma4Encoder::run(const image::Image& image, Passes& passes) const {
  const image::Size size = scaling(image.original_size()).size;
  const image::Image fitted = image::resize(image, size.width, size.height);
  const int side = format_.patch_side;
  std::vector<float> patches;
  patches.reserve(fitted.pixels.size());
  std::vector<int32_t> positions;
  for (int row = 0; row < size.height / side; ++row) {
    for (int column = 0; column < size.width / side; ++column) {
      positions.insert(positions.end(), {column, row});
      for (int y = 0; y < side; ++y) {
        const uint8_t* in = fitted.row(row * side + y) + 3 * column * side;
        for (int i = 0; i < 3 * side; ++i) patches.push_back(format_.pixels.value(in[i], i % 3));
      }
    }
  }
  passes.run(std::to_array<Passes::Input>({{gemma4_port::kPatches, patches.data()},
                                           {gemma4_port::kPositions, positions.data()}}),
             std::array{size.area() / token_pixels()});
  llm::MediaRows rows;
  passes.append(kRowsOutput, rows.embeddings, format_.decoder_scale);
  return rows;
}

}  // namespace minnow::vision
