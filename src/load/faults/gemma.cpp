#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

#include "llm/decoder.h"
#include "load/faults/exported_decoder.h"
#include "load/faults/faults.h"

namespace minnow::load {
namespace {

constexpr std::string_view kGemmaToken = "<start_of_turn>";
constexpr double kLocalBase = 10000;
constexpr double kGlobalBase = 1000000;
constexpr float kGemma2Cap = 50;

/// What a published model's config states and its export leaves out.
struct PublishedGemma {
  int64_t width = 0;
  int64_t layers = 0;
  int64_t window = 0;
  int period = 0;          // The last of every so many layers is global.
  int query_scalar = 256;  // Scores are divided by its square root.
  double slowing = 1;      // The global layers' linear RoPE scaling.
};

constexpr PublishedGemma kGemma2Sizes[] = {
    {2304, 26, 4096, 2}, {3584, 42, 4096, 2}, {4608, 46, 4096, 2, 144}};
constexpr PublishedGemma kGemma3Sizes[] = {{640, 18, 512, 6},
                                           {1152, 26, 512, 6},
                                           {2560, 34, 1024, 6, 256, 8},
                                           {3840, 48, 1024, 6, 256, 8},
                                           {5376, 62, 1024, 6, 168, 8}};

const PublishedGemma* find_size(std::span<const PublishedGemma> sizes,
                                const ExportedDecoder& decoder, const Traits& traits) {
  const auto found = std::ranges::find_if(sizes, [&](const PublishedGemma& size) {
    return size.width == traits.width && size.layers == std::ssize(decoder.layers());
  });
  return found != sizes.end() ? &*found : nullptr;
}

std::optional<int> first_layer(const ExportedDecoder& decoder, bool sliding) {
  for (int layer = 0; layer < std::ssize(decoder.layers()); ++layer) {
    if ((decoder.attention(layer).rule.window > 0) == sliding) return layer;
  }
  return std::nullopt;
}

// Gemma 2 and 3 put a norm on both sides of each block.
bool is_untyped_gemma(const Graph& decoder, const Traits& traits, double base) {
  if (!traits.model_type.empty() || traits.rope_base != base) return false;
  const auto count = [&]<typename T>(const T&) {
    return std::ranges::count_if(decoder.nodes,
                                 [](const Node& node) { return node.as<T>() != nullptr; });
  };
  return count(op::Norm{}) >= 4 * count(op::Attention{}) && traits.has_token(kGemmaToken);
}

template <typename Change>
void change_attention(ExportedDecoder& decoder, std::string done, const Change& change) {
  decoder.repair_layers(std::move(done), [&](Rewriter& pass, const Node& node, int layer) {
    if (node.as<op::Attention>() == nullptr) return;
    op::Attention attention = *node.as<op::Attention>();
    change(attention, layer);
    std::vector<ValueId> inputs = node.inputs;
    for (ValueId& input : inputs) input = pass.translated(input);
    pass.replace_by(std::move(attention), std::move(inputs), node.outputs);
  });
}

void restore_attention(ExportedDecoder& decoder, const PublishedGemma& size) {
  if (!first_layer(decoder, /*sliding=*/true)) {
    change_attention(decoder, fmt::format("restored the sliding window of {} tokens", size.window),
                     [&](op::Attention& attention, int layer) {
                       if ((layer + 1) % size.period != 0) attention.rule.window = size.window;
                     });
  }
  const float scale = 1 / std::sqrt(static_cast<float>(size.query_scalar));
  if (std::abs(decoder.attention(0).scale / scale - 1) > 1e-3F) {
    change_attention(decoder, "restored the scale of attention's scores",
                     [&](op::Attention& attention, int) { attention.scale = scale; });
  }
}

void restore_angles(ExportedDecoder& decoder, std::string done, bool sliding, NewAngles angles) {
  decoder.repair_layers(std::move(done), [&](Rewriter& pass, const Node& node, int layer) {
    const bool chosen = (decoder.attention(layer).rule.window > 0) == sliding;
    if (chosen && node.as<op::Rope>() != nullptr) angles.apply(pass, node);
  });
}

void restore_gemma3_angles(ExportedDecoder& decoder, double slowing) {
  const std::optional<int> sliding = first_layer(decoder, /*sliding=*/true);
  const std::optional<int> global = first_layer(decoder, /*sliding=*/false);
  const std::optional<double> global_base = global ? decoder.rope_base(*global) : std::nullopt;
  if (sliding && decoder.rope_base(*sliding) == kGlobalBase) {
    restore_angles(decoder, "restored the RoPE base of the sliding layers", /*sliding=*/true,
                   {kLocalBase, 1});
  }
  if (global_base && slowing != 1) {
    restore_angles(decoder, "restored the RoPE scaling of the global layers", /*sliding=*/false,
                   {kGlobalBase, slowing});
  }
}

// Whether the gain is 1 plus weights of so many binary digits.
bool is_one_plus_weights(const op::Norm& norm, int digits) {
  return std::ranges::all_of(norm.gain, [&](double gain) {
    int exponent = 0;
    const double whole = std::ldexp(std::frexp(gain - 1, &exponent), digits);
    return whole == std::floor(whole);
  });
}

// Gemma's gain is 1 plus a stored weight. Taking 1 from a true gain gives a number that the
// checkpoint could store; taking it from a bare weight, such as 0.1001, needs more digits.
void restore_head_gains(ExportedDecoder& decoder) {
  const std::vector<int> head_norms = decoder.head_norms();
  const auto is_head_norm = [&](int node) { return std::ranges::count(head_norms, node) > 0; };
  const auto all_fit = [&](bool of_heads, int digits) {
    for (int index = 0; index < std::ssize(decoder.graph().nodes); ++index) {
      const auto* norm = decoder.graph().nodes[index].as<op::Norm>();
      if (norm == nullptr || is_head_norm(index) != of_heads) continue;
      if (!is_one_plus_weights(*norm, digits)) return false;
    }
    return true;
  };
  // The other norms show whether the checkpoint was bfloat16, float16 or float32.
  constexpr int kDigits[] = {8, 11, 24};
  const auto* digits = std::ranges::find_if(kDigits, [&](int n) { return all_fit(false, n); });
  if (digits == std::end(kDigits) || all_fit(true, *digits)) return;
  decoder.repair("added the missing 1 to the gains of the query and key norms",
                 [&](Rewriter& pass, const Node& node) {
                   if (!is_head_norm(pass.index_of(node))) return;
                   op::Norm norm = *node.as<op::Norm>();
                   for (float& gain : norm.gain) gain += 1;
                   pass.replace_by(std::move(norm), {pass.translated(node.inputs[0])},
                                   node.outputs);
                 });
}

// The model pairs channel i with i + size / 2, and gives most pairs a frequency of 0.
void restore_gemma4_pairs(ExportedDecoder& decoder) {
  const auto is_partial = [&](const Node& node) {
    const std::vector<Value>& values = decoder.graph().values;
    return node.as<op::Rope>() != nullptr &&
           values[node.inputs[1]].shape[1] != values[node.inputs[0]].shape[2];
  };
  if (std::ranges::none_of(decoder.graph().nodes, is_partial)) return;
  decoder.repair("paired the rotated channels of the global layers as the model does",
                 [&](Rewriter& pass, const Node& node) {
                   if (!is_partial(node)) return;
                   GraphBuilder& builder = pass.builder();
                   const int64_t turning = pass.shape(node.inputs[1])[1].constant() / 2;
                   const int64_t still = pass.shape(node.inputs[0])[2].constant() / 2 - turning;
                   const auto widen = [&](ValueId table, float at_rest) {
                     const ValueId half =
                         builder.pad(builder.slice(pass.translated(table), 1, 0, turning), {0, 0},
                                     {0, still}, PadMode::kConstant, builder.scalar(at_rest));
                     return builder.concat({half, half}, 1);
                   };
                   const ValueId cosines = widen(node.inputs[1], 1);
                   const ValueId sines = widen(node.inputs[2], 0);
                   pass.replace(node.outputs[0],
                                builder.rope(pass.translated(node.inputs[0]), cosines, sines));
                 });
}

// The export scales the embeddings for the layers, but projects the unscaled ones.
void restore_gemma4_projection(ExportedDecoder& decoder) {
  const Graph& graph = decoder.graph();
  const ValueId embeddings = graph.inputs[graph.find_input(llm::kEmbeddingsInput)].value;
  const float factor = llm::embedding_scale(graph);
  std::optional<int> projection;
  const Readers readers(graph);
  for (const int reader : readers.of(embeddings)) {
    if (reader >= 0 && graph.nodes[reader].as<op::Linear>() != nullptr) projection = reader;
  }
  if (factor == 1 || !projection) return;
  decoder.repair("scaled the embeddings before the per-layer projection", [&](Rewriter& pass,
                                                                              const Node& node) {
    if (pass.index_of(node) != projection) return;
    GraphBuilder& builder = pass.builder();
    const ValueId scaled = builder.mul(pass.translated(node.inputs[0]), builder.scalar(factor));
    pass.replace_by(*node.op, {scaled}, node.outputs);
  });
}

}  // namespace

void mend_gemma2(llm::ModelParts& parts, const Traits& traits) {
  if (traits.model_type != "gemma2" && !is_untyped_gemma(parts.decoder, traits, kLocalBase)) return;
  ExportedDecoder decoder(parts);
  if (const PublishedGemma* size = find_size(kGemma2Sizes, decoder, traits)) {
    restore_attention(decoder, *size);
    change_attention(decoder, "restored the cap on attention's scores",
                     [](op::Attention& attention, int) { attention.cap = kGemma2Cap; });
  } else {
    decoder.cannot_repair("Gemma 2's sliding window and its cap on attention's scores",
                          "google/gemma-2-2b-it");
  }
}

void mend_gemma3(llm::ModelParts& parts, const Traits& traits) {
  if (traits.model_type != "gemma3" && traits.model_type != "gemma3_text" &&
      !is_untyped_gemma(parts.decoder, traits, kGlobalBase)) {
    return;
  }
  ExportedDecoder decoder(parts);
  const PublishedGemma* size = find_size(kGemma3Sizes, decoder, traits);
  if (size != nullptr) restore_attention(decoder, *size);
  if (!first_layer(decoder, /*sliding=*/true)) {
    decoder.cannot_repair("Gemma 3's sliding window and the RoPE base of its sliding layers",
                          "google/gemma-3-4b-it");
  }
  restore_gemma3_angles(decoder, size != nullptr ? size->slowing : 1);
  restore_head_gains(decoder);
}

void mend_gemma4(llm::ModelParts& parts, const Traits& traits) {
  if (!traits.model_type.starts_with("gemma4")) return;
  ExportedDecoder decoder(parts);
  restore_gemma4_pairs(decoder);
  restore_gemma4_projection(decoder);
}

}  // namespace minnow::load
