#include "load/faults/exported_decoder.h"

#include <map>
#include <utility>

#include "base/error.h"
#include "compile/passes.h"
#include "llm/decoder.h"
#include "load/rope_scaling.h"

namespace minnow::load {
namespace {

int maker_of(const Graph& graph, ValueId value) {
  return graph.values[graph.underlying(value)].producer;
}

}  // namespace

ExportedDecoder::ExportedDecoder(llm::ModelParts& parts) : parts_(parts) {
  std::vector<std::string> near_misses;  // Compiling finds them again.
  parts_.decoder = fuse_rope(parts_.decoder, near_misses);
  find_layers();
}

void ExportedDecoder::find_layers() {
  layers_.clear();
  for (int index = 0; index < std::ssize(graph().nodes); ++index) {
    const Node& node = graph().nodes[index];
    if (node.as<op::Attention>() == nullptr) continue;
    AttentionLayer& layer = layers_.emplace_back(AttentionLayer{index});
    for (const ValueId heads : {node.inputs[0], node.inputs[1]}) {
      const int maker = maker_of(graph(), heads);
      if (graph().nodes[maker].as<op::Rope>() != nullptr) layer.ropes.push_back(maker);
    }
  }
}

const op::Attention& ExportedDecoder::attention(int layer) const {
  return *graph().nodes[layers_[layer].attention].as<op::Attention>();
}

std::optional<double> ExportedDecoder::rope_base(int layer) const {
  if (layers_[layer].ropes.empty()) return std::nullopt;
  Graph angles = graph();
  angles.outputs = {{"cosines", graph().nodes[layers_[layer].ropes[0]].inputs[1]}};
  angles.prune();
  return plain_rope_base(angles);
}

std::vector<int> ExportedDecoder::head_norms() const {
  std::vector<int> norms;
  for (const AttentionLayer& layer : layers_) {
    for (const int rope : layer.ropes) {
      const int maker = maker_of(graph(), graph().nodes[rope].inputs[0]);
      if (graph().nodes[maker].as<op::Norm>() != nullptr) norms.push_back(maker);
    }
  }
  return norms;
}

void ExportedDecoder::repair(std::string done, const Rewriter::Rule& rule) {
  std::vector<std::string> notes;
  parts_.decoder = Rewriter::apply(parts_.decoder, notes, rule);
  parts_.repairs.push_back(std::move(done));
  find_layers();
}

void ExportedDecoder::repair_layers(std::string done, LayerRule rule) {
  std::map<int, int> layer_of_node;
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    layer_of_node.emplace(layers_[layer].attention, layer);
    for (const int rope : layers_[layer].ropes) layer_of_node.emplace(rope, layer);
  }
  repair(std::move(done), [&](Rewriter& pass, const Node& node) {
    const auto found = layer_of_node.find(pass.index_of(node));
    if (found != layer_of_node.end()) rule(pass, node, found->second);
  });
}

void ExportedDecoder::cannot_repair(std::string_view lack, std::string_view checkpoint) {
  parts_.warnings.push_back(fmt::format(
      "{}: this export lacks {}, which cannot be repaired from its files. For the model's own "
      "answers, run the checkpoint that it was made from, such as {}",
      parts_.paths.folder.string(), lack, checkpoint));
}

void NewAngles::apply(Rewriter& pass, const Node& rope) {
  GraphBuilder& builder = pass.builder();
  if (cosines_ == kNoValue) {
    const Graph& old = pass.old();
    const Shape& table = pass.shape(rope.inputs[1]);
    std::vector<float> frequencies(table[1].constant());
    for (size_t i = 0; i < frequencies.size(); ++i) {
      frequencies[i] =
          plain_frequency(base_, i, frequencies.size() / 2) / static_cast<float>(slowing_);
    }
    const ValueId positions = old.inputs[old.find_input(llm::kPositionsInput)].value;
    const ValueId column =
        builder.reshape(builder.cast(pass.translated(positions), DType::kF32), {table[0], 1});
    const ValueId angles = builder.mul(column, builder.floats(std::move(frequencies), {table[1]}));
    cosines_ = builder.unary(UnaryFn::kCos, angles);
    sines_ = builder.unary(UnaryFn::kSin, angles);
  }
  pass.replace(rope.outputs[0], builder.rope(pass.translated(rope.inputs[0]), cosines_, sines_));
}

}  // namespace minnow::load
