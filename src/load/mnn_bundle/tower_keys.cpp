#include "load/mnn_bundle/tower_keys.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "vision/tower.h"

namespace minnow::load {
namespace {

constexpr int kMaxTableSide = 4096;

int64_t bounded_key(const Bundle& bundle, std::string_view key, int64_t fallback, int64_t most) {
  const int64_t value = bundle.integer(key).value_or(fallback);
  if (value < 1 || value > most) {
    throw Error(ErrorCode::kBadModel, "{}: the vision encoder needs \"{}\", from 1 to {}",
                bundle.source_of(key), key, most);
  }
  return value;
}

std::array<float, 3> colour_key(const Bundle& bundle, std::string_view key,
                                const std::array<float, 3>& fallback) {
  const Json* list = bundle.find(key);
  if (list == nullptr) return fallback;
  if (!list->is_array() || list->size() != 3 || !std::ranges::all_of(*list, &Json::is_number)) {
    throw Error(ErrorCode::kBadModel, "{}: \"{}\" must be three numbers", bundle.source_of(key),
                key);
  }
  return list->get<std::array<float, 3>>();
}

// A graph that cuts the patches itself declares no size, so the bundle states it.
int stated_patch_side(const Bundle& bundle, int usual_side) {
  const Json* processor = bundle.find("vision_processor");
  const auto stated = [&](const char* key, int64_t fallback) {
    return processor != nullptr ? processor->value(key, Json(fallback)) : Json(fallback);
  };
  const auto refusal = [&](const char* key, const Json& value) {
    return Error(ErrorCode::kUnsupported,
                 "{}: a vision encoder whose '{}' is {:.60} is not supported",
                 bundle.source_of("vision_processor"), key, dump_json(value));
  };
  const Json merged = stated("spatial_merge_size",
                             bundle.integer("vision_merge_size").value_or(vision::kGroupSide));
  if (merged != vision::kGroupSide) throw refusal("spatial_merge_size", merged);
  const Json frames = stated("temporal_patch_size", vision::kFrames);
  if (frames != vision::kFrames) throw refusal("temporal_patch_size", frames);
  const Json side = stated("patch_size", usual_side);
  if (!side.is_number_integer() || side < 1 || side > vision::kMaxPatchSide) {
    throw refusal("patch_size", side);
  }
  return side.get<int>();
}

vision::PatchFormat read_patch_format(const Bundle& bundle, const vision::Tower& tower) {
  vision::PatchFormat format;
  const bool has_table = tower.has_table();
  if (has_table) format.table_side = bounded_key(bundle, "num_grid_per_side", 0, kMaxTableSide);
  const std::optional<int> side = tower.patch_side();
  format.patch_side = side ? *side : stated_patch_side(bundle, has_table ? 16 : 14);
  const int64_t token_pixels = format.token_side() * format.token_side();
  const int64_t most = vision::kMaxTokens * token_pixels;
  format.min_pixels =
      bounded_key(bundle, "image_min_pixels", (has_table ? 64 : 4) * token_pixels, most);
  format.max_pixels = std::min(most, bounded_key(bundle, "image_max_pixels", most, INT64_MAX));
  // The defaults are CLIP's, as in Qwen2-VL.
  format.mean = colour_key(bundle, "image_mean", {122.7709383F, 116.7460125F, 104.09373615F});
  format.scale = colour_key(bundle, "image_norm", {0.01459843F, 0.01500777F, 0.01422007F});
  return format;
}

}  // namespace

vision::TowerSpec read_tower_spec(const Bundle& bundle, int64_t width) {
  vision::TowerSpec spec{.file = bundle.file("visual_model", "visual.mnn"),
                         .model_name = bundle.text("model_type").value_or("this model"),
                         .width = width};
  const vision::Tower tower(spec.file, spec.model_name);
  spec.format = read_patch_format(bundle, tower);
  (void)tower.import(spec.format, width);
  const std::optional<int64_t> marker = bundle.integer("image_pad");
  if (!marker) {
    throw Error(ErrorCode::kBadModel,
                "{}: 'image_pad', the token that stands for a picture, is missing",
                bundle.source_of("image_pad"));
  }
  if (std::in_range<text::TokenId>(*marker)) spec.marker = static_cast<text::TokenId>(*marker);
  return spec;
}

}  // namespace minnow::load
