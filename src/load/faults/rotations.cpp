// The faults of other families than Gemma, which all concern RoPE.

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "llm/decoder.h"
#include "load/checkpoint/rotary.h"
#include "load/faults/exported_decoder.h"
#include "load/faults/faults.h"
#include "load/rope_scaling.h"

namespace minnow::load {
namespace {

constexpr double kSmolLm3Base = 5000000;
constexpr int kSmolLm3Period = 4;  // The last of every so many layers has no RoPE.
constexpr int kPictureAxes = 3;    // Time, row and column.

/// A run of angles: one axis of the positions, times these frequencies.
struct AngleSection {
  ValueId positions = kNoValue;
  std::vector<float> frequencies;
};

// Empty unless `node` joins a section for each axis.
std::vector<AngleSection> joined_sections(const Graph& graph, const Node& node) {
  if (node.as<op::Concat>() == nullptr || node.inputs.size() != kPictureAxes) return {};
  std::vector<AngleSection> sections;
  for (const ValueId part : node.inputs) {
    const auto* product = graph.made_by<op::Binary>(part);
    if (product == nullptr || product->fn != BinaryFn::kMul) return {};
    const std::vector<ValueId>& operands = graph.producer(part).inputs;
    std::optional<std::vector<float>> frequencies = graph.constant_floats(operands[1]);
    const Shape& column = graph.values[operands[0]].shape;
    if (!frequencies || frequencies->empty() || column.empty() || column.back() != 1) return {};
    sections.push_back({operands[0], std::move(*frequencies)});
  }
  return sections[0].frequencies.front() == 1 ? sections : std::vector<AngleSection>();
}

// Sections of 3, 2 and 2 frequencies go from the axes 0001122 to 0120120.
void interleave_sections(Rewriter& pass, const Node& node) {
  const std::vector<AngleSection> sections = joined_sections(pass.old(), node);
  if (sections.empty()) return;
  std::array<std::vector<float>, kPictureAxes> of_axis;
  for (const AngleSection& section : sections) {
    for (const float frequency : section.frequencies) {
      const size_t index = of_axis[0].size();
      const size_t turn = index % kPictureAxes;
      const size_t owner = index / kPictureAxes < sections[turn].frequencies.size() ? turn : 0;
      for (size_t axis = 0; axis < kPictureAxes; ++axis) {
        of_axis[axis].push_back(axis == owner ? frequency : 0);
      }
    }
  }
  GraphBuilder& builder = pass.builder();
  ValueId angles = kNoValue;
  for (size_t axis = 0; axis < kPictureAxes; ++axis) {
    const ValueId frequencies = builder.floats(of_axis[axis], {std::ssize(of_axis[axis])});
    const ValueId term = builder.mul(pass.translated(sections[axis].positions), frequencies);
    angles = axis == 0 ? term : builder.add(angles, term);
  }
  pass.replace(node.outputs[0], angles);
}

// Of the models with YaRN, only gpt-oss lets the ramp end between channels.
std::vector<float> gpt_oss_frequencies(size_t count, bool at_whole_pairs) {
  constexpr double kBase = 150000;
  std::vector<float> frequencies = plain_frequencies(kBase, static_cast<int64_t>(count));
  apply_yarn_ramp(
      frequencies,
      {.theta = kBase, .context = 4096, .factor = 32, .at_whole_pairs = at_whole_pairs});
  return frequencies;
}

// Whether the stacked cosines and sines are multiplied by a number above 1.
bool amplifies_angles(const Graph& graph) {
  const ValueId embeddings = graph.inputs[graph.find_input(llm::kEmbeddingsInput)].value;
  const std::vector<bool> textual = graph.dependents({&embeddings, 1});
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    const auto* binary = node.as<op::Binary>();
    if (binary == nullptr || binary->fn != BinaryFn::kMul || textual[node.outputs[0]]) return false;
    const std::optional<std::vector<float>> factor = graph.constant_floats(node.inputs[1]);
    return factor && factor->size() == 1 && factor->front() > 1 &&
           graph.made_by<op::Concat>(graph.underlying(node.inputs[0])) != nullptr;
  });
}

}  // namespace

void mend_smollm3(llm::ModelParts& parts, const Traits& traits) {
  // It has Llama 3's vocabulary with ChatML's markers.
  const bool is_untyped = traits.model_type.empty() && traits.rope_base == kSmolLm3Base &&
                          traits.has_token("<|begin_of_text|>") && traits.has_token("<|im_start|>");
  if (traits.model_type != "smollm3" && !is_untyped) return;
  ExportedDecoder decoder(parts);
  const auto rotates = [](const AttentionLayer& layer) { return layer.ropes.size() == 2; };
  if (std::ssize(decoder.layers()) < kSmolLm3Period ||
      !std::ranges::all_of(decoder.layers(), rotates)) {
    return;
  }
  decoder.repair_layers("took RoPE out of every fourth layer",
                        [](Rewriter& pass, const Node& node, int layer) {
                          if (node.as<op::Rope>() != nullptr && (layer + 1) % kSmolLm3Period == 0) {
                            pass.replace(node.outputs[0], pass.translated(node.inputs[0]));
                          }
                        });
}

void mend_qwen3_vl(llm::ModelParts& parts, const Traits& /*traits*/) {
  const Graph& graph = parts.decoder;
  // The earlier Qwens, whose sections are right, have no deepstack.
  if (graph.find_input(llm::kDeepstackInput) < 0) return;
  const auto joins = [&](const Node& node) { return !joined_sections(graph, node).empty(); };
  if (std::ranges::none_of(graph.nodes, joins)) return;
  ExportedDecoder(parts).repair("interleaved the axes of the pictures' RoPE", interleave_sections);
}

void mend_gpt_oss(llm::ModelParts& parts, const Traits& /*traits*/) {
  const auto has_sinks = [](const Node& node) {
    return node.as<op::Attention>() != nullptr && !node.as<op::Attention>()->sinks.empty();
  };
  if (std::ranges::none_of(parts.decoder.nodes, has_sinks)) return;
  if (exchange_frequencies(
          parts.decoder, [](size_t count) { return gpt_oss_frequencies(count, true); },
          [](size_t count) { return gpt_oss_frequencies(count, false); })) {
    parts.repairs.emplace_back("restored the ends of YaRN's ramp");
  }
}

void warn_of_long_rope(llm::ModelParts& parts, const Traits& traits) {
  const bool is_phi = traits.model_type == "phi3";
  if (!is_phi && traits.model_type != "minicpm") return;
  // LongRoPE divides the frequencies by its short factors, which may all be 1, and amplifies.
  if (traits.rope_base && !amplifies_angles(parts.decoder)) return;
  ExportedDecoder(parts).cannot_repair(
      "LongRoPE's factors for long texts",
      is_phi ? "microsoft/Phi-4-mini-instruct" : "openbmb/MiniCPM4-8B (in another engine)");
}

}  // namespace minnow::load
