#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "diffusion/picture_encoder.h"
#include "diffusion/references.h"
#include "diffusion/sources.h"
#include "diffusion/vision_tower.h"

namespace minnow::diffusion {

/// Runs the networks that only renders from pictures need. Each is opened on first use, so a bundle
/// that lacks one still renders from text. Any thread may call the const methods.
class SourceReader {
 public:
  /// `bundle` must outlive it.
  SourceReader(const Bundle& bundle, Device device) : bundle_(bundle), device_(std::move(device)) {}

  /// The bytes that reading `sources` needs beyond the weights. Throws, with the remedy, if the
  /// bundle lacks a network for them.
  [[nodiscard]] int64_t memory_needed(const Sources& sources) const;

  /// The latents of the starting picture; empty if there is none. They are kept for a next call
  /// with the same object.
  [[nodiscard]] std::vector<float> start_latents(const Sources& sources, const Monitor& monitor);

  /// The prompt as the transformer takes it, with the references of `sources`. The work on those is
  /// kept for a next call with the same objects.
  [[nodiscard]] IllustratedPrompt illustrate(std::string_view prompt, const Sources& sources,
                                             const Monitor& monitor);

  /// Throws, with the way to get one, if the bundle has none.
  [[nodiscard]] const VisionTower& vision_tower() const;

 private:
  void read_references(const std::vector<SourcePicture>& references, const Monitor& monitor);
  [[nodiscard]] const PictureEncoder& picture_encoder() const;

  const Bundle& bundle_;
  Device device_;
  mutable std::mutex opening_;
  mutable std::unique_ptr<PictureEncoder> picture_encoder_;
  mutable std::unique_ptr<VisionTower> vision_tower_;
  std::weak_ptr<const image::Image> latest_start_;
  std::vector<float> latest_latents_;
  std::vector<SourcePicture> latest_references_;
  std::vector<SeenPicture> seen_;  // One for each of those, as are the latents.
  std::vector<std::vector<float>> reference_latents_;
};

}  // namespace minnow::diffusion
