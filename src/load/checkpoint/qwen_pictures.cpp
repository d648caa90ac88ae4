#include "load/checkpoint/qwen_pictures.h"

#include <algorithm>
#include <utility>

#include "load/checkpoint/chat_settings.h"
#include "load/checkpoint/tensor_names.h"
#include "load/checkpoint/tower_graph.h"
#include "vision/qwen_encoder.h"

namespace minnow::load {
namespace {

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
  vision::PatchFormat format{.pixels = pictures.pixels,
                             .table_side = static_cast<int>(position_table_side(checkpoint))};
  const int64_t token_pixels = int64_t{format.token_side()} * format.token_side();
  const int64_t most = vision::kMaxTokens * token_pixels;
  format.min_pixels =
      std::min(most, pictures.min_pixels.value_or(kUsualLeastTokens * token_pixels));
  format.max_pixels = std::min(most, pictures.max_pixels.value_or(most));
  return std::make_shared<vision::QwenEncoder>(
      hosted_tower(checkpoint, std::move(graph), host), format,
      vision::PictureTokens{.pad = static_cast<llm::TokenId>(pictures.marker)},
      host.settings.image_pixels);
}

int64_t count_deepstack_blocks(const Config& config) {
  return std::ssize(config.integers(kDeepstackBlocksKey));
}

}  // namespace

std::optional<int64_t> qwen_min_pixels(const Config& processor) {
  return qwen_pixel_limit(processor, "min_pixels", "shortest_edge");
}

QwenPictures read_qwen_pictures(const Checkpoint& checkpoint) {
  const Config processor = image_processor(checkpoint);
  const char* const marker_key = "image_token_id";
  return {.pixels = read_pixel_scale(processor),
          .min_pixels = qwen_min_pixels(processor),
          .max_pixels = qwen_pixel_limit(processor, "max_pixels", "longest_edge"),
          .marker = checked_token(checkpoint, checkpoint.config, marker_key,
                                  checkpoint.config.size(marker_key))};
}

const TowerKind kQwen3_5Tower{name_qwen_tower, build_qwen_tower, make_qwen_encoder};
const TowerKind kQwen3VlTower{name_qwen_tower, build_qwen_tower, make_qwen_encoder,
                              count_deepstack_blocks};

}  // namespace minnow::load
