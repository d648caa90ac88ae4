#include "vision/tower_encoder.h"

#include <chrono>
#include <utility>

#include "base/error.h"
#include "base/finite.h"

namespace minnow::vision {
namespace {

constexpr std::string_view kTask = "Encoding the image";
constexpr std::chrono::milliseconds kCancelCheckInterval(50);

}  // namespace

TowerEncoder::Passes::Passes(const Executable& tower, const Monitor& monitor)
    : graph_(tower.program().graph), runner_(tower.new_runner()), monitor_(monitor) {}

bool TowerEncoder::Passes::takes(std::string_view input) const {
  return graph_.find_input(input) >= 0;
}

void TowerEncoder::Passes::run(std::span<const Input> inputs, std::span<const int64_t> symbols) {
  std::vector<const void*> ordered(graph_.inputs.size());
  for (const Input& input : inputs) {
    if (const int port = graph_.find_input(input.name); port >= 0) ordered[port] = input.data;
  }
  if (done_ == 0) monitor_.report({.task = kTask, .done = 0, .total = expected_});
  runner_->run({.symbols = symbols, .inputs = ordered, .cancel = monitor_.cancel});
  monitor_.report({.task = kTask, .done = ++done_, .total = expected_});
}

void TowerEncoder::Passes::append(std::string_view output, std::vector<float>& rows,
                                  float divisor) const {
  const int port = graph_.find_output(output);
  if (port < 0) return;
  const std::span<const float> values = runner_->floats(port);
  if (!all_finite(values)) {
    throw Error(ErrorCode::kNumeric,
                "the vision encoder gave values that are not finite; its weights may be damaged");
  }
  rows.reserve(values.size() * expected_);
  for (const float value : values) rows.push_back(value / divisor);
}

TowerEncoder::TowerEncoder(Tower tower) : tower_(std::move(tower)), cache_(tower_.cache_bytes) {
  tower_.load.monitor = {};
  tower_.load.many_rows = true;
}

void TowerEncoder::load(const Monitor& monitor) {
  LoadOptions reporting = tower_.load;
  reporting.monitor = monitor;
  const CompileOptions options{.fuse = tower_.fuse, .targets = tower_.backend->targets()};
  executable_ = tower_.files->use(
      [&] { return tower_.backend->load(compile(tower_.build(), options), reporting); });
}

// The runner is not kept: its arena is large, and most turns have no picture.
llm::MediaRows TowerEncoder::run_loaded(const image::Image& image, const Monitor& monitor) const {
  Passes passes(*executable_, monitor);
  try {
    return image.channels == 3 ? run(image, passes) : run(image::over_white(image), passes);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    throw error.within(tower_.name);
  }
}

std::shared_ptr<const llm::MediaRows> TowerEncoder::encode(const image::Image& image,
                                                           const Monitor& monitor,
                                                           std::string_view cache_scope) {
  image::validate(image);
  (void)scaling(image.original_size());  // A shape is refused before the tower is loaded.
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
  auto result = std::make_shared<const llm::MediaRows>(
      tower_.files->use([&] { return run_loaded(image, monitor); }));
  cache_.insert(key, result);
  return result;
}

}  // namespace minnow::vision
