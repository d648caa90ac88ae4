#include "llm/vision/vision_encoder.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "llm/vision/tower.h"

namespace minnow::llm {
namespace {

constexpr std::string_view kTask = "Encoding the image";
constexpr std::chrono::milliseconds kCancelCheckInterval(50);

}  // namespace

std::string VisionEncoder::find_fault(const Bundle& bundle, int64_t width) {
  try {
    (void)Tower(bundle).import(width);
  } catch (const Error& error) {
    return error.what();
  }
  if (bundle.integer("image_pad")) return {};
  return fmt::format("{}: 'image_pad', the token that stands for a picture, is missing",
                     bundle.source_of("image_pad"));
}

VisionEncoder::VisionEncoder(Bundle bundle, std::shared_ptr<Backend> backend, VisionOptions options)
    : bundle_(std::move(bundle)),
      backend_(std::move(backend)),
      options_(std::move(options)),
      cache_(options_.cache_bytes) {
  options_.load.monitor = {};
  if (options_.max_pixels <= 0) options_.max_pixels = kDefaultImagePixels;
}

VisionEncoder::~VisionEncoder() = default;

const Tower& VisionEncoder::tower() const {
  const std::scoped_lock lock(opening_);
  if (!tower_) {
    tower_ = options_.files->use([&] { return std::make_unique<const Tower>(bundle_); });
  }
  return *tower_;
}

const Executable& VisionEncoder::executable(const Monitor& monitor) {
  if (!executable_) {
    LoadOptions load = options_.load;
    load.monitor = monitor;
    const CompileOptions passes{.fuse = options_.fuse, .targets = backend_->targets()};
    executable_ = options_.files->use(
        [&] { return backend_->load(compile(tower().import(options_.width), passes), load); });
  }
  return *executable_;
}

PictureGrid VisionEncoder::grid(int width, int height) const {
  PatchFormat format = tower().format();
  format.max_pixels = std::min(format.max_pixels, options_.max_pixels);
  format.min_pixels = std::min(format.min_pixels, format.max_pixels);
  return fit_grid(format, width, height);
}

std::shared_ptr<const PictureEmbeddings> VisionEncoder::encode(const image::Image& image,
                                                               const Monitor& monitor,
                                                               std::string_view cache_scope) {
  image::validate(image);
  const image::Size size = image.original_size();
  const PictureGrid fitted = grid(size.width, size.height);
  const ContentId key =
      ContentHasher().add(to_hex(image::content_id(image))).add(cache_scope).finish();
  if (auto held = cache_.find(key)) return held;

  std::unique_lock lock(running_, std::defer_lock);
  // On the system's clock, because GCC 12's ThreadSanitizer misses a lock taken on the steady one.
  while (!lock.try_lock_until(std::chrono::system_clock::now() + kCancelCheckInterval)) {
    check_cancel(monitor.cancel);
  }
  if (auto held = cache_.find(key)) return held;  // Another thread may have had the same picture.

  const Executable& loaded = executable(monitor);
  monitor.report({.task = kTask, .done = 0, .total = 1});
  // The runner is not kept: its arena is large, and most turns have no picture.
  auto result = std::make_shared<const PictureEmbeddings>(options_.files->use([&] {
    return tower().run(loaded.program().graph, *loaded.new_runner(), image, fitted, monitor.cancel);
  }));
  cache_.insert(key, result);
  monitor.report({.task = kTask, .done = 1, .total = 1});
  return result;
}

}  // namespace minnow::llm
