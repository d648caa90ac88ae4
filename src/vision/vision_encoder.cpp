#include "vision/vision_encoder.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "vision/tower.h"

namespace minnow::vision {
namespace {

constexpr std::string_view kTask = "Encoding the image";
constexpr std::chrono::milliseconds kCancelCheckInterval(50);

}  // namespace

VisionEncoder::VisionEncoder(TowerSpec spec, std::shared_ptr<Backend> backend,
                             VisionOptions options)
    : spec_(std::move(spec)),
      backend_(std::move(backend)),
      options_(std::move(options)),
      cache_(options_.cache_bytes) {
  options_.load.monitor = {};
  const int64_t budget = options_.max_pixels > 0 ? options_.max_pixels : kDefaultImagePixels;
  PatchFormat& format = spec_.format;
  format.max_pixels = std::min(format.max_pixels, budget);
  format.min_pixels = std::min(format.min_pixels, format.max_pixels);
}

VisionEncoder::~VisionEncoder() = default;

void VisionEncoder::load(const Monitor& monitor) {
  LoadOptions reporting = options_.load;
  reporting.monitor = monitor;
  const CompileOptions passes{.fuse = options_.fuse, .targets = backend_->targets()};
  executable_ = options_.files->use([&] {
    Graph graph = spec_.graph
                      ? *spec_.graph
                      : Tower(spec_.file, spec_.model_name).import(spec_.format, spec_.width);
    return backend_->load(compile(std::move(graph), passes), reporting);
  });
}

PictureGrid VisionEncoder::grid_of(const image::Image& image) const {
  image::validate(image);
  const image::Size size = image.original_size();
  return fit_grid(spec_.format, size.width, size.height);
}

image::Size VisionEncoder::size_seen(image::Size size) const {
  const PictureGrid grid = fit_grid(spec_.format, size.width, size.height);
  const int side = spec_.format.token_side();
  return {grid.columns * side, grid.rows * side};
}

llm::MediaLayout VisionEncoder::layout(const image::Image& image) const {
  const PictureGrid grid = grid_of(image);
  llm::MediaLayout layout{.ids = std::vector<llm::TokenId>(token_count(grid), spec_.marker),
                          .embedded = {{.first = 0, .count = token_count(grid)}},
                          .advance = std::max(grid.rows, grid.columns)};
  layout.positions.reserve(layout.ids.size());
  for (int row = 0; row < grid.rows; ++row) {
    for (int column = 0; column < grid.columns; ++column) {
      layout.positions.push_back({0, row, column});
    }
  }
  return layout;
}

std::shared_ptr<const llm::MediaRows> VisionEncoder::encode(const image::Image& image,
                                                            const Monitor& monitor,
                                                            std::string_view cache_scope) {
  const PictureGrid grid = grid_of(image);
  const ContentId key =
      ContentHasher().add(to_hex(image::content_id(image))).add(cache_scope).finish();
  if (auto held = cache_.find(key)) return held;

  std::unique_lock lock(running_, std::defer_lock);
  // On the system's clock, because GCC 12's ThreadSanitizer misses a lock taken on the steady one.
  while (!lock.try_lock_until(std::chrono::system_clock::now() + kCancelCheckInterval)) {
    check_cancel(monitor.cancel);
  }
  if (auto held = cache_.find(key)) return held;  // Another thread may have had the same picture.

  if (!executable_) load(monitor);
  monitor.report({.task = kTask, .done = 0, .total = 1});
  // The runner is not kept: its arena is large, and most turns have no picture.
  auto result = std::make_shared<const llm::MediaRows>(options_.files->use([&] {
    return Tower::run(executable_->program().graph, *executable_->new_runner(), spec_.format, image,
                      grid, spec_.file, monitor.cancel);
  }));
  cache_.insert(key, result);
  monitor.report({.task = kTask, .done = 1, .total = 1});
  return result;
}

}  // namespace minnow::vision
