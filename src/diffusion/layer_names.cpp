#include "diffusion/layer_names.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/error.h"
#include "compile/recognise.h"
#include "diffusion/adapter.h"
#include "diffusion/network.h"

namespace minnow::diffusion {
namespace {

// Which of the latents and the text a value is computed from. The bits combine.
enum Origin : uint8_t { kFromNeither = 0, kFromLatents = 1, kFromText = 2, kFromBoth = 3 };

// Where a value lies among the layers of its own origin.
struct Lineage {
  int origin = kFromNeither;
  int depth = 0;         // The most such layers on a path to it.
  std::set<int> latest;  // The nodes of the last layers of those paths.
};

// A block is four layers deep: queries, keys and values; their output; gate and up; down.
constexpr int kBlockDepth = 4;

// Every input is the caller's, so that nothing is folded away. The latents and the text are first.
Graph import_for_tracing(const Bundle& bundle) {
  constexpr int64_t kAngles = 64;
  GraphBuilder b;
  const Dim rows = b.symbol("rows");
  std::map<std::string, ValueId> inputs;
  const auto add = [&](const char* name, Shape shape) {
    inputs[name] = b.input(name, DType::kF32, std::move(shape));
  };
  add("lat_joint", {1, rows, bundle.latent_channels});
  add("txt_joint", {1, rows, bundle.text_width});
  add("timestep", {1});
  add("target_mask", {1, rows, 1});
  add("cos", {rows, kAngles});
  add("sin", {rows, kAngles});
  inputs["attn_bias"] = b.mask({MaskRule{}}, {1, 1, rows, rows});
  std::vector<std::string> notes;
  return recognise(import_network(bundle.transformer, b, inputs, "sample"), notes);
}

class LayerNamer {
 public:
  explicit LayerNamer(Graph graph) : graph_(std::move(graph)), lineages_(graph_.values.size()) {
    lineages_[graph_.inputs[0].value].origin = kFromLatents;
    lineages_[graph_.inputs[1].value].origin = kFromText;
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) trace(index);
  }

  std::multimap<std::string, std::shared_ptr<const Matrix>> name_all() {
    if (depth_of(kFromLatents) == 1) name_only(kFromLatents, 1, "img_in");
    if (depth_of(kFromText) == 2) {
      name_only(kFromText, 1, "txt_in.in_layer");
      name_only(kFromText, 2, "txt_in.out_layer");
    }
    name_time_layers();
    if (const int depth = depth_of(kFromBoth); depth % kBlockDepth == 1) {
      for (int block = 0; block < depth / kBlockDepth; ++block) name_block(block);
      name_only(kFromBoth, depth, "proj_out");
    }
    return std::move(named_);
  }

 private:
  void trace(int index) {
    const Node& node = graph_.nodes[index];
    if (node.inputs.empty()) return;
    Lineage joined;
    for (const ValueId input : node.inputs) joined.origin |= lineages_[input].origin;
    for (const ValueId input : node.inputs) {
      const Lineage& given = lineages_[input];
      if (given.origin != joined.origin || given.depth < joined.depth) continue;
      if (given.depth > joined.depth) joined = given;
      joined.latest.insert(given.latest.begin(), given.latest.end());
    }
    if (node.as<op::Linear>() != nullptr) {
      joined = {joined.origin, joined.depth + 1, {index}};
      layers_[joined.origin][joined.depth].push_back(index);
    } else if (joined.origin == kFromBoth && node.as<op::Attention>() != nullptr) {
      attentions_.emplace(joined.depth, &node);
    } else if (const auto* unary = node.as<op::Unary>(); unary != nullptr && is_gate(unary->fn)) {
      gated_.insert(joined.latest.begin(), joined.latest.end());
    }
    for (const ValueId output : node.outputs) lineages_[output] = joined;
  }

  // SiLU is one op, or is spelt with one of the others.
  static bool is_gate(UnaryFn fn) {
    return fn == UnaryFn::kSilu || fn == UnaryFn::kSigmoid || fn == UnaryFn::kExp;
  }

  int depth_of(Origin origin) {
    return layers_[origin].empty() ? 0 : layers_[origin].rbegin()->first;
  }

  void name(int node, std::string_view module) {
    named_.emplace(layer_key(module), graph_.nodes[node].as<op::Linear>()->parts[0].weight);
  }

  void name_only(Origin origin, int depth, std::string_view module) {
    const std::vector<int>& found = layers_[origin][depth];
    if (found.size() == 1) name(found[0], module);
  }

  // They run at the noise level for the picture, and at 0 for the text. An exporter may have
  // computed the second in advance, and then no update could reach it.
  void name_time_layers() {
    if (depth_of(kFromNeither) != 3) return;
    std::map<int, std::vector<int>>& layers = layers_[kFromNeither];
    const Value& first_input = graph_.values[graph_.nodes[layers[1][0]].inputs[0]];
    if (layers[1].size() == 1 && first_input.elements() == first_input.shape.back()) return;
    for (const int depth : {1, 2}) {
      for (const int node : layers[depth]) {
        name(node, fmt::format("time_text_embed.timestep_embedder.linear_{}", depth));
      }
    }
    for (const int node : layers[3]) {
      const std::vector<bool> reached = graph_.dependents(graph_.nodes[node].outputs);
      const bool reaches_blocks = std::ranges::any_of(
          attentions_, [&](const auto& entry) { return reached[entry.second->outputs[0]]; });
      name(node, reaches_blocks ? "modulation.1" : "norm_out.linear");
    }
  }

  void name_block(int block) {
    const int start = block * kBlockDepth;
    const std::string prefix = fmt::format("transformer_blocks.{}.", block);
    if (attentions_.count(start + 1) != 1) return;
    name_attention_inputs(*attentions_.find(start + 1)->second, start + 1, prefix);
    name_only(kFromBoth, start + 2, prefix + "attn.to_out.0");
    const std::vector<int>& pair = layers_[kFromBoth][start + 3];
    if (pair.size() == 2 && gated_.contains(pair[0]) != gated_.contains(pair[1])) {
      for (const int node : pair) {
        name(node, prefix + (gated_.contains(node) ? "img_mlp.gate_layer" : "img_mlp.proj"));
      }
    }
    name_only(kFromBoth, start + 4, prefix + "img_mlp.out");
  }

  void name_attention_inputs(const Node& attention, int depth, const std::string& prefix) {
    std::vector<int> sources;
    for (int input = 0; input < 3; ++input) {
      const Lineage& lineage = lineages_[attention.inputs[input]];
      if (lineage.depth != depth || lineage.latest.size() != 1) return;
      sources.push_back(*lineage.latest.begin());
    }
    if (!std::ranges::is_permutation(sources, layers_[kFromBoth][depth])) return;
    for (int input = 0; input < 3; ++input)
      name(sources[input], prefix + "attn.to_" + "qkv"[input]);
  }

  Graph graph_;
  std::vector<Lineage> lineages_;                          // By ValueId.
  std::map<int, std::map<int, std::vector<int>>> layers_;  // Nodes, by origin and depth.
  std::multimap<int, const Node*> attentions_;             // By the depth of their inputs.
  std::set<int> gated_;                                    // Layers whose results go through SiLU.
  std::multimap<std::string, std::shared_ptr<const Matrix>> named_;
};

}  // namespace

std::multimap<std::string, std::shared_ptr<const Matrix>> name_layers(const Bundle& bundle) {
  return LayerNamer(import_for_tracing(bundle)).name_all();
}

}  // namespace minnow::diffusion
