#pragma once

#include <cstdint>

#include "vision/patches.h"
#include "vision/picture_tokens.h"
#include "vision/tower_encoder.h"

namespace minnow::vision {

/// Every model of the family stops here; older bundles do not record it.
constexpr int64_t kMaxTokens = 16384;

/// A 4:3 photo becomes 1024 x 768: small print stays legible, at a sixteenth of the tokens that 12
/// megapixels would take.
constexpr int64_t kDefaultImagePixels = 1024 * 768;

/// The ports of a Qwen tower, in the forms that patches.h describes. Those that a graph has decide
/// how it is fed. Its symbols are the grid's rows and columns if it takes pixels, and otherwise the
/// number of tokens.
namespace qwen_port {
inline constexpr const char* kPatches = "patches";
inline constexpr const char* kPixels = "pixel_values";  // In place of patches, from exporter 3.6.2.
inline constexpr const char* kPositions = "position_ids";
inline constexpr const char* kTableCells = "idx_tensor";  // Qwen3-VL and Qwen3.5.
inline constexpr const char* kTableWeights = "weight_tensor";
inline constexpr const char* kWindowOrder = "window_index";  // Qwen2.5-VL.
inline constexpr const char* kMask = "attention_mask";
inline constexpr const char* kDeepstack = "deepstack_feature";  // An output of Qwen3-VL.
}  // namespace qwen_port

/// Pictures for the Qwen-VL family. A picture is a grid of tokens, row by row, each with the pad's
/// id. They share a time and add their place in the grid, and the text after them resumes past the
/// longer side. So 2 rows of 3 take the positions (0,0,0) (0,0,1) (0,0,2) (0,1,0) (0,1,1) (0,1,2),
/// and advance by 3.
class QwenEncoder final : public TowerEncoder {
 public:
  /// `format` has the model's own limits on pixels, which `budget` narrows. A budget of 0 means
  /// kDefaultImagePixels.
  QwenEncoder(Tower tower, const PatchFormat& format, const PictureTokens& tokens, int64_t budget);

  [[nodiscard]] llm::MediaMarker marker(const text::Tokenizer& tokenizer) const override;
  [[nodiscard]] image::Scaling scaling(image::Size size) const override;
  [[nodiscard]] llm::MediaLayout layout(const image::Image& image) const override;

 private:
  [[nodiscard]] PictureGrid grid_of(const image::Image& image) const;
  [[nodiscard]] llm::MediaRows run(const image::Image& image, Passes& passes) const override;

  PatchFormat format_;
  PictureTokens tokens_;
};

}  // namespace minnow::vision
