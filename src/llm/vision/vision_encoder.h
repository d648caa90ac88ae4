#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "base/file_watch.h"
#include "llm/bundle.h"
#include "llm/picture_encoder.h"
#include "llm/vision/picture_cache.h"
#include "runtime/backend.h"

namespace minnow::llm {

class Tower;

/// A 4:3 photo becomes 1024 x 768: small print stays legible, at a sixteenth of the tokens that 12
/// megapixels would take.
constexpr int64_t kDefaultImagePixels = 1024 * 768;

struct VisionOptions {
  int64_t width = 0;       // Of the decoder's rows.
  int64_t max_pixels = 0;  // 0 means kDefaultImagePixels. The model's own limit still holds.
  bool fuse = true;
  LoadOptions load;  // Its monitor is not kept: loading reports to that of the first encode().
  std::shared_ptr<FileWatch> files = std::make_shared<FileWatch>();  // The tower's join these.
  int64_t cache_bytes = 64 << 20;
};

/// Runs a bundle's vision tower. It opens no file until a picture is measured, and loads no weights
/// until one is encoded, so a missing or unsupported tower does not get in the way of text.
class VisionEncoder final : public PictureEncoder {
 public:
  /// Why the bundle's tower cannot feed a decoder of `width`; empty if it can. No weight is read.
  [[nodiscard]] static std::string find_fault(const Bundle& bundle, int64_t width);

  VisionEncoder(Bundle bundle, std::shared_ptr<Backend> backend, VisionOptions options);
  ~VisionEncoder() override;

  [[nodiscard]] PictureGrid grid(int width, int height) const override;
  [[nodiscard]] std::shared_ptr<const PictureEmbeddings> encode(
      const image::Image& image, const Monitor& monitor,
      std::string_view cache_scope = {}) override;

 private:
  [[nodiscard]] const Tower& tower() const;
  [[nodiscard]] const Executable& executable(const Monitor& monitor);

  Bundle bundle_;
  std::shared_ptr<Backend> backend_;
  VisionOptions options_;
  PictureCache cache_;

  mutable std::mutex opening_;
  mutable std::unique_ptr<const Tower> tower_;
  std::timed_mutex running_;  // One picture at a time, which bounds the memory in use.
  std::shared_ptr<const Executable> executable_;
};

}  // namespace minnow::llm
