#include "load/checkpoint/qwen_pictures.h"

#include <algorithm>
#include <utility>

#include "load/checkpoint/chat_settings.h"
#include "load/checkpoint/tensor_names.h"
#include "load/checkpoint/tower_graph.h"
#include "vision/tower.h"
#include "vision/vision_encoder.h"

namespace minnow::load {
namespace {

std::vector<double> qwen_channel_values(const Config& processor, const char* key) {
  std::vector<double> values = processor.numbers(key);
  if (values.size() < 2) values.resize(3, values.empty() ? 0.5 : values[0]);
  if (values.size() != 3) throw processor.fault(key, "must have a value for each of 3 channels");
  return values;
}

// Older processors have the limits as keys of their own; newer ones call the areas "edges".
std::optional<int64_t> qwen_pixel_limit(const Config& processor, const char* older,
                                        const char* newer) {
  const Config holder = processor.has(older) ? processor : processor.section("size");
  const char* key = processor.has(older) ? older : newer;
  if (!holder.has(key)) return std::nullopt;
  return static_cast<int64_t>(std::clamp<double>(holder.positive(key), 1, INT32_MAX));
}

void name_qwen_tower(safetensors::TensorSet& tensors) {
  unwrap_part(tensors,
              {kTowerPrefix,
               {"patch_embed.proj.weight"},
               {"patch_embed.", "pos_embed.", "blocks.", "merger.", "deepstack_merger_list."}});
}

Graph build_qwen_tower(const Checkpoint& checkpoint, const TensorSource& tensors) {
  return build_tower(checkpoint, tensors, Host::kMinnow);
}

std::shared_ptr<llm::MediaEncoder> make_qwen_encoder(const Checkpoint& checkpoint, Graph graph,
                                                     const TowerHost& host) {
  constexpr int64_t kUsualLeastTokens = 64;
  const QwenPictures pictures = read_qwen_pictures(checkpoint);
  vision::PatchFormat format{.table_side = static_cast<int>(position_table_side(checkpoint))};
  const int64_t token_pixels = int64_t{format.token_side()} * format.token_side();
  const int64_t most = vision::kMaxTokens * token_pixels;
  format.min_pixels =
      std::min(most, pictures.min_pixels.value_or(kUsualLeastTokens * token_pixels));
  format.max_pixels = std::min(most, pictures.max_pixels.value_or(most));
  for (size_t i = 0; i < format.mean.size(); ++i) {
    format.mean[i] = static_cast<float>(pictures.mean[i]);
    format.scale[i] = static_cast<float>(pictures.scale[i]);
  }
  return std::make_shared<vision::VisionEncoder>(
      vision::TowerSpec{.file = checkpoint.folder,
                        .width = checkpoint.width,
                        .format = format,
                        .marker = static_cast<llm::TokenId>(pictures.marker),
                        .graph = std::make_shared<const Graph>(std::move(graph))},
      host.backend,
      vision::VisionOptions{.max_pixels = host.settings.image_pixels,
                            .fuse = host.settings.fuse,
                            .load = llm::load_options_of(host.settings),
                            .files = host.files});
}

int64_t count_deepstack_blocks(const Config& config) {
  return std::ssize(config.integers(kDeepstackBlocksKey));
}

}  // namespace

QwenPictures read_qwen_pictures(const Checkpoint& checkpoint) {
  constexpr double kWhite = 255;
  const Config processor = image_processor(checkpoint);
  const char* const marker_key = "image_token_id";
  QwenPictures pictures{.min_pixels = qwen_pixel_limit(processor, "min_pixels", "shortest_edge"),
                        .max_pixels = qwen_pixel_limit(processor, "max_pixels", "longest_edge"),
                        .marker = checked_token(checkpoint, checkpoint.config, marker_key,
                                                checkpoint.config.size(marker_key))};
  const std::vector<double> means = qwen_channel_values(processor, "image_mean");
  const std::vector<double> deviations = qwen_channel_values(processor, "image_std");
  for (size_t i = 0; i < means.size(); ++i) {
    if (deviations[i] <= 0) throw processor.fault("image_std", "must be above 0");
    pictures.mean[i] = means[i] * kWhite;
    pictures.scale[i] = 1 / (deviations[i] * kWhite);
  }
  return pictures;
}

const TowerKind kQwen3_5Tower{name_qwen_tower, build_qwen_tower, make_qwen_encoder};
const TowerKind kQwen3VlTower{name_qwen_tower, build_qwen_tower, make_qwen_encoder,
                              count_deepstack_blocks};

}  // namespace minnow::load
