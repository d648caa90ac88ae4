#include "load/checkpoint/siglip_pictures.h"

#include <algorithm>
#include <utility>

#include "load/checkpoint/chat_settings.h"
#include "load/checkpoint/siglip_tower.h"
#include "load/checkpoint/tensor_names.h"
#include "vision/tile_families.h"

namespace minnow::load {
namespace {

// The pooling head is SigLIP's own. Some checkpoints keep it, and no decoder reads it.
void name_siglip_tensors(safetensors::TensorSet& tensors) {
  unwrap_part(tensors, {kTowerPrefix,
                        {"embeddings.patch_embedding.weight"},
                        {"embeddings.", "encoder.", "post_layernorm.", "head."}});
  unwrap_part(tensors,
              {kTowerPrefix, {"modality_projection.proj.weight"}, {"modality_projection."}});
  unwrap_part(tensors, {kTowerPrefix,
                        {"mm_input_projection_weight"},
                        {"mm_input_projection_weight", "mm_soft_emb_norm."}});
}

// The numbers are Pillow's.
image::Filter read_resample(const Config& processor, image::Filter fallback) {
  if (!processor.has("resample")) return fallback;
  const double number = processor.number("resample");
  if (number == 1) return image::Filter::kLanczos;
  if (number == 2) return image::Filter::kBilinear;
  if (number == 3) return image::Filter::kBicubic;
  throw processor.unsupported("resample");
}

vision::TileFacts read_tile_facts(const Checkpoint& checkpoint, const Graph& graph,
                                  const TowerHost& host) {
  const Dim side = graph.values[graph.inputs.front().value].shape.back();
  return {.format = {.side = static_cast<int>(side.constant()),
                     .rows = vision::rows_per_tile(graph),
                     .pixels = read_pixel_scale(image_processor(checkpoint)),
                     .decoder_scale = checkpoint.spec().embedding_scale},
          .tokenizer = host.tokenizer.get(),
          .budget = host.settings.image_pixels};
}

/// The id that config.json gives under either spelling of `role`, or else that of `text`.
text::TokenId picture_token(const Checkpoint& checkpoint, const text::Tokenizer& tokenizer,
                            const std::string& role, std::string_view text) {
  for (const std::string& key : {role + "_token_id", role + "_token_index"}) {
    if (!checkpoint.config.has(key)) continue;
    return static_cast<text::TokenId>(
        checked_token(checkpoint, checkpoint.config, key.c_str(), checkpoint.config.size(key)));
  }
  if (const std::optional<text::TokenId> id = tokenizer.find(text)) return *id;
  throw Error(ErrorCode::kBadModel, "{}: it lacks the token {}, which a picture needs",
              checkpoint.tokenizer_file().string(), text);
}

std::shared_ptr<llm::MediaEncoder> make_smolvlm_encoder(const Checkpoint& checkpoint, Graph graph,
                                                        const TowerHost& host) {
  constexpr int64_t kUsualTilesAlong = 4;
  constexpr int64_t kLongestEdge = 4096;  // The processor goes no further, whatever it is told.
  const Config processor = image_processor(checkpoint);
  vision::TileFacts facts = read_tile_facts(checkpoint, graph, host);
  const text::TokenId frame =
      picture_token(checkpoint, facts.tokenizer, "fake_image", "<fake_token_around_image>");
  facts.tokens = {frame, picture_token(checkpoint, facts.tokenizer, "image", "<image>"), frame};
  const int side = facts.format.side;
  const int64_t longest =
      processor.flag("do_image_splitting", true)
          ? processor.section("size").size("longest_edge", kUsualTilesAlong * side)
          : side;
  return std::make_shared<vision::TileEncoder>(
      hosted_tower(checkpoint, std::move(graph), host), facts.format,
      vision::smolvlm_style(facts, static_cast<int>(std::min(longest, kLongestEdge)),
                            read_resample(processor, image::Filter::kLanczos)));
}

std::shared_ptr<llm::MediaEncoder> make_gemma3_encoder(const Checkpoint& checkpoint, Graph graph,
                                                       const TowerHost& host) {
  vision::TileFacts facts = read_tile_facts(checkpoint, graph, host);
  facts.tokens = {.start = picture_token(checkpoint, facts.tokenizer, "boi", "<start_of_image>"),
                  .pad = picture_token(checkpoint, facts.tokenizer, "image", "<image_soft_token>"),
                  .end = picture_token(checkpoint, facts.tokenizer, "eoi", "<end_of_image>")};
  const image::Filter filter = read_resample(image_processor(checkpoint), image::Filter::kBilinear);
  return std::make_shared<vision::TileEncoder>(hosted_tower(checkpoint, std::move(graph), host),
                                               facts.format, vision::gemma3_style(facts, filter));
}

}  // namespace

const TowerKind kSmolVlmTower{name_siglip_tensors, build_smolvlm_tower, make_smolvlm_encoder};
const TowerKind kGemma3Tower{name_siglip_tensors, build_gemma3_tower, make_gemma3_encoder};

}  // namespace minnow::load
