#pragma once

#include <vector>

#include "diffusion/device.h"
#include "diffusion/references.h"

namespace minnow::diffusion {

/// The transformer for the text's rows alone and for a picture's alone, after recognise(). Each
/// takes the noise level, the cosines, the sines and then its rows.
struct TransformerHalves {
  Graph text;
  Graph picture;
};

/// Each block's keys and values for a prompt's rows, with its references' pixels among them.
///
/// Text sees what comes before it, and a reference sees that and all of itself. So the runs of text
/// and the references go through one at a time, each against the keys so far, and no square mask is
/// needed. A reference runs as the picture does, at a noise level of 0.
[[nodiscard]] std::vector<std::vector<float>> prefix_keys(const TransformerHalves& halves,
                                                          const Device& device,
                                                          const IllustratedPrompt& prompt,
                                                          int64_t text_width,
                                                          const Monitor& monitor);

}  // namespace minnow::diffusion
