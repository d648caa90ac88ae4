#include "load/mnn_bundle/bundle_vision.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "load/mnn_bundle/tower_import.h"
#include "vision/gemma4_encoder.h"
#include "vision/qwen_encoder.h"
#include "vision/tile_families.h"

namespace minnow::load {
namespace {

constexpr int kMaxTableSide = 4096;
constexpr int64_t kMaxTilesAlong = 16;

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

// The defaults are CLIP's, as in Qwen2-VL.
vision::PixelScale pixel_scale_keys(const Bundle& bundle) {
  return {colour_key(bundle, "image_mean", {122.7709383F, 116.7460125F, 104.09373615F}),
          colour_key(bundle, "image_norm", {0.01459843F, 0.01500777F, 0.01422007F})};
}

/// -1 if the key is absent or negative, which is how FastVLM's says that there is no such token.
text::TokenId token_key(const Bundle& bundle, std::string_view key) {
  const int64_t id = bundle.integer(key).value_or(-1);
  return id >= 0 && std::in_range<text::TokenId>(id) ? static_cast<text::TokenId>(id) : -1;
}

text::TokenId required_token_key(const Bundle& bundle, std::string_view key) {
  const text::TokenId id = token_key(bundle, key);
  if (id >= 0) return id;
  throw Error(ErrorCode::kBadModel, "{}: '{}', a token that a picture needs, is missing",
              bundle.source_of(key), key);
}

vision::PictureTokens read_picture_tokens(const Bundle& bundle) {
  return {.start = required_token_key(bundle, "vision_start"),
          .pad = required_token_key(bundle, "image_pad"),
          .end = required_token_key(bundle, "vision_end")};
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
  if (!side.is_number_integer() || side < 1 || side > kMaxPatchSide) {
    throw refusal("patch_size", side);
  }
  return side.get<int>();
}

vision::PatchFormat read_patch_format(const Bundle& bundle, const mnn::ModelFile& file) {
  using namespace vision::qwen_port;
  vision::PatchFormat format{.pixels = pixel_scale_keys(bundle)};
  const bool has_table = file.find_input(kTableCells) != nullptr;
  if (has_table) format.table_side = bounded_key(bundle, "num_grid_per_side", 0, kMaxTableSide);
  format.patch_side = file.find_input(kPatches) != nullptr
                          ? declared_patch_side(file, kPatches, vision::kPatchPlanes)
                          : stated_patch_side(bundle, has_table ? 16 : 14);
  const int64_t token_pixels = format.token_side() * format.token_side();
  const int64_t most = vision::kMaxTokens * token_pixels;
  format.min_pixels =
      bounded_key(bundle, "image_min_pixels", (has_table ? 64 : 4) * token_pixels, most);
  format.max_pixels = std::min(most, bounded_key(bundle, "image_max_pixels", most, INT64_MAX));
  return format;
}

/// Has `tower` open its file again at the first picture. The graph that is returned proves that it
/// can be imported.
template <typename Import>
Graph attach_tower_file(vision::Tower& tower, const mnn::ModelFile& file, const Import& import) {
  tower.name = file.path().string();
  tower.build = [path = file.path(), import] { return import(mnn::ModelFile(path)); };
  return import(file);
}

std::shared_ptr<llm::MediaEncoder> open_qwen_vision(const Bundle& bundle, const VisionHost& host,
                                                    const mnn::ModelFile& file,
                                                    vision::Tower tower) {
  const vision::PatchFormat format = read_patch_format(bundle, file);
  attach_tower_file(tower, file, [format, width = host.width](const mnn::ModelFile& opened) {
    return import_qwen_tower(opened, format.token_side(), width);
  });
  const vision::PictureTokens tokens{.start = token_key(bundle, "vision_start"),
                                     .pad = required_token_key(bundle, "image_pad"),
                                     .end = token_key(bundle, "vision_end")};
  return std::make_shared<vision::QwenEncoder>(std::move(tower), format, tokens, host.budget);
}

std::shared_ptr<llm::MediaEncoder> open_gemma4_vision(const Bundle& bundle, const VisionHost& host,
                                                      const mnn::ModelFile& file,
                                                      vision::Tower tower) {
  const vision::Gemma4Format format{
      .patch_side = declared_patch_side(file, vision::gemma4_port::kPatches, 3),
      .pixels = pixel_scale_keys(bundle),
      .tokens = read_picture_tokens(bundle),
      .decoder_scale = host.decoder_scale};
  attach_tower_file(tower, file, [width = host.width](const mnn::ModelFile& opened) {
    return import_gemma4_tower(opened, width);
  });
  return std::make_shared<vision::Gemma4Encoder>(std::move(tower), format, host.budget);
}

int read_tile_side(const Bundle& bundle, const mnn::InputInfo& input) {
  const std::vector<int64_t>& dims = input.dims;
  if (dims.size() == 4 && dims[2] == dims[3] && dims[3] > 1 && dims[3] <= vision::kMaxTileSide) {
    return static_cast<int>(dims[3]);
  }
  const char* key = input.name == "pixel_values" ? "image_size_unit" : "image_size";
  return static_cast<int>(bounded_key(bundle, key, 0, vision::kMaxTileSide));
}

// SmolVLM and LFM2-VL, which differ only in that SmolVLM's start and end are one token.
vision::TileStyle labelled_tile_style(const Bundle& bundle, vision::TileFacts facts) {
  facts.tokens = read_picture_tokens(bundle);
  const int side = facts.format.side;
  const auto longest =
      static_cast<int>(bounded_key(bundle, "image_max_size", side, kMaxTilesAlong * side));
  return facts.tokens.start == facts.tokens.end ? vision::smolvlm_style(facts, longest)
                                                : vision::lfm2_style(facts, longest / side);
}

vision::TileStyle plain_tile_style(const Bundle& bundle, vision::TileFacts facts,
                                   const std::string& tower_name) {
  const text::Tokenizer& tokenizer = facts.tokenizer;
  if (tokenizer.bytes(token_key(bundle, "vision_start")) == "<start_of_image>") {
    facts.tokens = read_picture_tokens(bundle);
    return vision::gemma3_style(facts);
  }
  if (bundle.integer("image_pad").value_or(0) < 0) {
    // FastVLM has no pad. Penalties count these ids, and every chat holds a stop token already.
    facts.tokens.pad = tokenizer.stop_ids().empty() ? 0 : tokenizer.stop_ids().front();
    return vision::fastvlm_style(facts);
  }
  // InternVL's bundle names no tokens, but its tokenizer has them.
  const auto start = tokenizer.find("<img>");
  const auto pad = tokenizer.find("<IMG_CONTEXT>");
  const auto end = tokenizer.find("</img>");
  if (start && pad && end) {
    facts.tokens = {.start = *start, .pad = *pad, .end = *end};
    return vision::internvl_style(facts);
  }
  throw Error(ErrorCode::kUnsupported,
              "{}: it takes one picture, but the tokens around that are not those of Gemma 3, "
              "InternVL or FastVLM",
              tower_name);
}

std::shared_ptr<llm::MediaEncoder> open_tile_vision(const Bundle& bundle, const VisionHost& host,
                                                    const mnn::ModelFile& file,
                                                    vision::Tower tower) {
  const mnn::InputInfo& input = file.inputs().front();
  const int side = read_tile_side(bundle, input);
  const Graph graph =
      attach_tower_file(tower, file, [side, width = host.width](const mnn::ModelFile& opened) {
        return import_tile_tower(opened, side, width);
      });
  const vision::TileFacts facts{.format = {.side = side,
                                           .rows = vision::rows_per_tile(graph),
                                           .pixels = pixel_scale_keys(bundle),
                                           .decoder_scale = host.decoder_scale},
                                .tokenizer = host.tokenizer.get(),
                                .budget = host.budget};
  vision::TileStyle style = input.name == "pixel_values"
                                ? labelled_tile_style(bundle, facts)
                                : plain_tile_style(bundle, facts, tower.name);
  return std::make_shared<vision::TileEncoder>(std::move(tower), facts.format, std::move(style));
}

}  // namespace

std::shared_ptr<llm::MediaEncoder> open_bundle_vision(const Bundle& bundle, const VisionHost& host,
                                                      vision::Tower tower) {
  const mnn::ModelFile file(bundle.file("visual_model", "visual.mnn"));
  const TowerInputs inputs = classify_tower(file, bundle.text("model_type").value_or("this model"));
  const auto open = inputs == TowerInputs::kQwen     ? open_qwen_vision
                    : inputs == TowerInputs::kGemma4 ? open_gemma4_vision
                                                     : open_tile_vision;
  return open(bundle, host, file, std::move(tower));
}

}  // namespace minnow::load
