#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "runtime/backend.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::convert {

/// A small input on which a converted network is compared with its source.
struct Probe {
  std::vector<int64_t> symbols;
  std::map<std::string, Bytes> inputs;
};

[[nodiscard]] Probe text_encoder_probe(const text::Tokenizer& tokenizer);
/// A few rows of noise for the text, then 8 x 8 for the picture, half-way through denoising.
[[nodiscard]] Probe transformer_probe(int64_t text_width);
[[nodiscard]] Probe vae_decoder_probe();
[[nodiscard]] Probe vae_encoder_probe();
[[nodiscard]] Probe vision_tower_probe();

/// The distance between the two graphs' outputs at high precision, as a share of the length of
/// `source`'s. Throws kNumeric if either is not finite.
[[nodiscard]] double output_error(const Graph& source, const Graph& converted, const Probe& probe,
                                  Backend& backend, const CancelToken* cancel);

}  // namespace minnow::convert
