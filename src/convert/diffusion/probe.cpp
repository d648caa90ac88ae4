#include "convert/diffusion/probe.h"

#include <cmath>
#include <random>

#include "convert/diffusion/image_graphs.h"
#include "diffusion/bundle.h"
#include "diffusion/network.h"
#include "vision/patches.h"

namespace minnow::convert {
namespace {

constexpr std::string_view kPrompt =
    "<|im_start|>user\nA lighthouse at dusk, painted in oils, with a sign that says \"Open\""
    "<|im_end|>\n<|im_start|>assistant\n";
constexpr int64_t kTextRows = 12;
constexpr int64_t kGridSide = 8;
constexpr int64_t kVaeSide = 4;

// Uniform with a variance of 1 from `first` to `end`, and zero elsewhere.
Bytes noise(int64_t count, int64_t first, int64_t end) {
  std::mt19937 random(count);
  std::vector<float> values(count);
  for (int64_t i = first; i < end; ++i) {
    values[i] = (static_cast<float>(random()) * 0x1p-31F - 1) * std::sqrt(3.0F);
  }
  return Bytes(std::move(values));
}

Bytes noise(int64_t count) { return noise(count, 0, count); }

// The rows before `causal_rows` see no later row.
void add_attention_inputs(Probe& probe, diffusion::RotationTable table, int64_t causal_rows) {
  const int64_t rows = probe.symbols[0];
  std::vector<float> bias(rows * rows);
  for (int64_t row = 0; row < causal_rows; ++row) {
    std::fill_n(bias.begin() + row * rows + row + 1, rows - row - 1, -INFINITY);
  }
  probe.inputs["attn_bias"] = Bytes(std::move(bias));
  probe.inputs["cos"] = Bytes(std::move(table.cos));
  probe.inputs["sin"] = Bytes(std::move(table.sin));
}

std::vector<float> run(const Graph& graph, const Probe& probe, Backend& backend,
                       const CancelToken* cancel) {
  std::vector<const void*> inputs;
  inputs.reserve(graph.inputs.size());
  for (const Port& input : graph.inputs) inputs.push_back(probe.inputs.at(input.name).data());
  const std::unique_ptr<Runner> runner =
      backend
          .load(compile(graph, {.targets = backend.targets()}),
                {.precision = Precision::kHigh, .stream_weights = true})
          ->new_runner();
  runner->run({.symbols = probe.symbols, .inputs = inputs, .cancel = cancel});
  diffusion::require_finite(runner->floats(0), "its outputs");
  return {runner->floats(0).begin(), runner->floats(0).end()};
}

}  // namespace

Probe text_encoder_probe(const text::Tokenizer& tokenizer) {
  std::vector<text::TokenId> ids = tokenizer.encode(kPrompt);
  const int64_t rows = std::ssize(ids);
  Probe probe{{rows}, {{"input_ids", Bytes(std::move(ids))}}};
  diffusion::RotationTable table;
  for (int64_t half = 0; half < 2 * rows; ++half) {
    table.append(half / 2, kTextRopeTheta, kImageHeadSize / 2);
  }
  add_attention_inputs(probe, std::move(table), rows);
  return probe;
}

Probe transformer_probe(int64_t text_width) {
  constexpr int64_t kRows = kTextRows + kGridSide * kGridSide;
  std::vector<float> on_picture(kRows, 1);
  std::fill_n(on_picture.begin(), kTextRows, 0);
  constexpr int64_t kLatents = kRows * kLatentChannels;
  Probe probe{{kRows},
              {{"lat_joint", noise(kLatents, kTextRows * kLatentChannels, kLatents)},
               {"txt_joint", noise(kRows * text_width, 0, kTextRows * text_width)},
               {"timestep", Bytes(std::vector{0.5F})},
               {"target_mask", Bytes(std::move(on_picture))}}};
  // Any distinct positions will do.
  diffusion::RotationTable table;
  for (int64_t row = 0; row < kRows; ++row) table.append(row, 10000, kImageHeadSize / 2);
  add_attention_inputs(probe, std::move(table), kTextRows);
  return probe;
}

Probe vae_decoder_probe() {
  return {{kVaeSide, kVaeSide}, {{"latents", noise(kLatentChannels * kVaeSide * kVaeSide)}}};
}

Probe vae_encoder_probe() {
  constexpr int64_t kSide = kVaeSide * diffusion::kLatentScale;
  return {{kVaeSide, kVaeSide}, {{"image", noise(kColours * kSide * kSide)}}};
}

Probe vision_tower_probe() {
  constexpr vision::PictureGrid kSlots{2, 2};
  const int64_t patches = token_count(kSlots) * vision::kGroupPatches;
  // Every table has the one cell that a table of that side has.
  vision::TableBlend blend = vision::blend_table(kSlots, 1);
  constexpr int64_t kPatchArea = diffusion::kLatentScale * diffusion::kLatentScale;
  return {{token_count(kSlots)},
          {{"patches", noise(patches * vision::kPatchPlanes * kPatchArea)},
           {"position_ids", Bytes(vision::patch_positions(kSlots))},
           {"idx_tensor", Bytes(std::move(blend.cells))},
           {"weight_tensor", Bytes(std::move(blend.weights))}}};
}

double output_error(const Graph& source, const Graph& converted, const Probe& probe,
                    Backend& backend, const CancelToken* cancel) {
  const std::vector<float> wanted = run(source, probe, backend, cancel);
  const std::vector<float> found = run(converted, probe, backend, cancel);
  MINNOW_ASSERT(wanted.size() == found.size());
  double size = 0;
  double error = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    size += std::pow(wanted[i], 2);
    error += std::pow(found[i] - wanted[i], 2);
  }
  return size > 0 ? std::sqrt(error / size) : std::sqrt(error);
}

}  // namespace minnow::convert
