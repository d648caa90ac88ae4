#include "load/checkpoint/tower_kind.h"

#include <utility>
#include <vector>

namespace minnow::load {
namespace {

std::vector<double> channel_values(const Config& processor, const char* key) {
  std::vector<double> values = processor.numbers(key);
  if (values.size() < 2) values.resize(3, values.empty() ? 0.5 : values[0]);
  if (values.size() != 3) throw processor.fault(key, "must have a value for each of 3 channels");
  return values;
}

}  // namespace

Config image_processor(const Checkpoint& checkpoint) { return image_processor(checkpoint.folder); }

Config image_processor(const std::filesystem::path& folder) {
  const Config combined = Config::read_if_present(folder / "processor_config.json");
  return combined.has("image_processor")
             ? combined.section("image_processor")
             : Config::read_if_present(folder / "preprocessor_config.json");
}

vision::PixelScale read_pixel_scale(const Config& processor) {
  constexpr double kWhite = 255;
  const std::vector<double> means = channel_values(processor, "image_mean");
  const std::vector<double> deviations = channel_values(processor, "image_std");
  vision::PixelScale pixels;
  for (size_t i = 0; i < means.size(); ++i) {
    if (deviations[i] <= 0) throw processor.fault("image_std", "must be above 0");
    pixels.mean[i] = static_cast<float>(means[i] * kWhite);
    pixels.scale[i] = static_cast<float>(1 / (deviations[i] * kWhite));
  }
  return pixels;
}

vision::Tower hosted_tower(const Checkpoint& checkpoint, Graph graph, const TowerHost& host) {
  return {.name = checkpoint.folder.string(),
          .build = [graph = std::move(graph)] { return graph; },
          .backend = host.backend,
          .fuse = host.settings.fuse,
          .load = llm::load_options_of(host.settings),
          .files = host.files};
}

}  // namespace minnow::load
