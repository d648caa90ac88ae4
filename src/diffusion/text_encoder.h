#pragma once

#include <string_view>
#include <vector>

#include "diffusion/bundle.h"
#include "diffusion/device.h"
#include "diffusion/network.h"

namespace minnow::diffusion {

constexpr int64_t kMaxPromptTokens = 4096;
constexpr float kEncoderRopeBase = 5'000'000;
constexpr int kEncoderHeadSize = 128;

/// A prompt within the model's fixed template.
struct PromptTokens {
  std::vector<text::TokenId> ids;
  int64_t dropped = 0;  // The system turn's, whose states the transformer does not see.

  [[nodiscard]] int64_t rows() const { return static_cast<int64_t>(ids.size()) - dropped; }
};

/// Control tokens typed in the prompt stay text, unlike those of `lead`, which comes just before
/// it. Throws if they are over kMaxPromptTokens.
[[nodiscard]] PromptTokens tokenize_prompt(const Bundle& bundle, std::string_view prompt,
                                           std::string_view lead = {});

/// Its symbol counts the tokens, and its inputs are their ids, the cosines and the sines.
[[nodiscard]] Graph import_text_encoder(const Bundle& bundle);

class TextEncoder {
 public:
  /// Checks the graph against its weight file, but loads nothing.
  TextEncoder(const Bundle& bundle, Device device);

  /// The states [rows(), text width] that condition the transformer. The network is resident only
  /// during the call.
  [[nodiscard]] std::vector<float> encode(const PromptTokens& prompt, const Monitor& monitor) const;

  [[nodiscard]] NetworkFacts facts() const;

 private:
  Device device_;
  int64_t width_;
  Program program_;
};

}  // namespace minnow::diffusion
