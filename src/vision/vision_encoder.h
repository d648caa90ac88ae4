#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include "base/file_watch.h"
#include "llm/media.h"
#include "runtime/backend.h"
#include "vision/patches.h"
#include "vision/picture_cache.h"

namespace minnow::vision {

/// A 4:3 photo becomes 1024 x 768: small print stays legible, at a sixteenth of the tokens that 12
/// megapixels would take.
constexpr int64_t kDefaultImagePixels = 1024 * 768;

/// What a model's files say of its tower.
struct TowerSpec {
  std::filesystem::path file;
  std::string model_name;  // For messages.
  int64_t width = 0;       // Of the decoder's rows.
  PatchFormat format;      // With the model's own limits on pixels.
  llm::TokenId marker = -1;
  std::shared_ptr<const Graph> graph;  // If set, it is the tower, and `file` is only for messages.
};

struct VisionOptions {
  int64_t max_pixels = 0;  // 0 means kDefaultImagePixels. The model's own limit still holds.
  bool fuse = true;
  LoadOptions load;  // Its monitor is not kept: loading reports to that of the first encode().
  std::shared_ptr<FileWatch> files = std::make_shared<FileWatch>();  // The tower's join these.
  int64_t cache_bytes = 64 << 20;
};

/// Pictures for the Qwen-VL family. A picture is a grid of tokens, row by row, each with the
/// marker's id. They share a time and add their place in the grid, and the text after them resumes
/// past the longer side. So 2 rows of 3 take the positions (0,0,0) (0,0,1) (0,0,2) (0,1,0) (0,1,1)
/// (0,1,2), and advance by 3.
///
/// It opens no file until a picture is encoded, so that text pays nothing for the tower.
class VisionEncoder final : public llm::MediaEncoder {
 public:
  VisionEncoder(TowerSpec spec, std::shared_ptr<Backend> backend, VisionOptions options = {});
  ~VisionEncoder() override;

  [[nodiscard]] llm::TokenId marker() const override { return spec_.marker; }
  [[nodiscard]] image::Size size_seen(image::Size size) const override;
  [[nodiscard]] llm::MediaLayout layout(const image::Image& image) const override;
  [[nodiscard]] std::shared_ptr<const llm::MediaRows> encode(
      const image::Image& image, const Monitor& monitor,
      std::string_view cache_scope = {}) override;

 private:
  [[nodiscard]] PictureGrid grid_of(const image::Image& image) const;
  void load(const Monitor& monitor);

  TowerSpec spec_;  // Its limits on pixels are narrowed to the budget.
  std::shared_ptr<Backend> backend_;
  VisionOptions options_;
  PictureCache cache_;

  std::timed_mutex running_;  // One picture at a time, which bounds the memory in use.
  std::shared_ptr<const Executable> executable_;
};

}  // namespace minnow::vision
