#pragma once

#include <cstdint>
#include <future>
#include <memory>

#include "load/mnn_bundle/bundle.h"
#include "vision/tower_encoder.h"

namespace minnow::load {

/// What a bundle's encoder of pictures must fit.
struct VisionHost {
  int64_t width = 0;        // Of the decoder's rows.
  float decoder_scale = 1;  // See llm::embedding_scale().
  int64_t budget = 0;       // In pixels; 0 is the family's default.
  /// It may still be loading, and is waited for only where the family's ways depend on it.
  std::shared_future<text::Tokenizer> tokenizer;
};

/// The family is told by the tower's inputs, and then by the tokens around a picture. `tower` says
/// where to run it, and gets its name and graph here. No weight is read. It throws, with the
/// reason, if the tower cannot be used.
[[nodiscard]] std::shared_ptr<llm::MediaEncoder> open_bundle_vision(const Bundle& bundle,
                                                                    const VisionHost& host,
                                                                    vision::Tower tower);

}  // namespace minnow::load
