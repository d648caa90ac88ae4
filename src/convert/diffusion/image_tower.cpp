#include "convert/diffusion/image_tower.h"

#include <vector>

#include "diffusion/vision_tower.h"
#include "load/checkpoint/qwen_pictures.h"
#include "load/checkpoint/tower_graph.h"

namespace minnow::convert {
namespace {

constexpr int64_t kPublishedLeastPixels = 65536;

void require_usual_axes(const load::Config& text_config) {
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    const load::Config rope = text_config.section(key);
    const std::vector<int64_t> sections = rope.integers("mrope_section");
    if (!sections.empty() && sections != std::vector<int64_t>{24, 20, 20}) {
      throw rope.unsupported("mrope_section");
    }
  }
}

}  // namespace

ImageTower build_image_tower(const load::Checkpoint& encoder,
                             const std::filesystem::path& processor) {
  require_usual_axes(encoder.text_config);
  const load::Config settings = load::image_processor(processor);
  const vision::PatchFormat format{
      .min_pixels = load::qwen_min_pixels(settings).value_or(kPublishedLeastPixels),
      .pixels = load::read_pixel_scale(settings),
      .table_side = static_cast<int>(load::position_table_side(encoder))};
  return {load::build_tower(encoder, encoder, load::Host::kMinnow),
          diffusion::vision_config_text(format)};
}

}  // namespace minnow::convert
