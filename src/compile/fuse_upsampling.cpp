#include <algorithm>
#include <map>

#include "base/error.h"
#include "compile/passes.h"
#include "compile/rewriter.h"
#include "graph/folding.h"

namespace minnow {
namespace {

// Works out a tensor that depends only on the symbols, by building it again with numbers for them,
// which the builder then folds.
class Probe {
 public:
  Probe(const Graph& graph, std::vector<int64_t> symbols)
      : graph_(graph), symbols_(std::move(symbols)) {}

  [[nodiscard]] int64_t number(const Dim& dim) const { return dim.evaluate(symbols_); }

  // Nothing if it depends on data, or is too large to fold.
  std::optional<std::vector<float>> elements(ValueId value) {
    const std::vector<bool> needed = ancestors(value);
    try {
      for (const Node& node : graph_.nodes) {
        if (node.outputs.empty() || !needed[node.outputs[0]]) continue;
        const ValueId copy = rebuild(node);
        if (copy == kNoValue) return std::nullopt;
        copies_[node.outputs[0]] = copy;
      }
    } catch (const Error&) {
      // The graph does not accept these sizes.
      return std::nullopt;
    }
    return builder_.graph().constant_floats(copies_[value]);
  }

 private:
  [[nodiscard]] std::vector<bool> ancestors(ValueId value) const {
    std::vector<bool> needed(graph_.values.size());
    needed[value] = true;
    for (int index = graph_.values[value].producer; index >= 0; --index) {
      const Node& node = graph_.nodes[index];
      if (std::ranges::none_of(node.outputs, [&](ValueId output) { return needed[output]; }))
        continue;
      needed[node.outputs[0]] = true;
      for (const ValueId input : node.inputs) needed[input] = true;
    }
    return needed;
  }

  [[nodiscard]] std::vector<Dim> numbers(std::vector<Dim> dims) const {
    for (Dim& dim : dims) dim = number(dim);
    return dims;
  }

  ValueId rebuild(const Node& node) {
    const Value& result = graph_.values[node.outputs[0]];
    const Shape shape = numbers(result.shape);
    std::vector<ValueId> in;
    in.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) in.push_back(copies_[input]);
    GraphBuilder& b = builder_;
    if (const auto* ints = node.as<op::Ints>()) return b.ints(numbers(ints->elements), shape);
    if (const auto* stored = node.as<op::Constant>())
      return b.constant(stored->storage, shape, stored->bytes);
    if (const auto* unary = node.as<op::Unary>()) return b.unary(unary->fn, in[0]);
    if (const auto* binary = node.as<op::Binary>()) return b.binary(binary->fn, in[0], in[1]);
    if (const auto* concat = node.as<op::Concat>()) return b.concat(in, concat->axis);
    if (const auto* transpose = node.as<op::Transpose>())
      return b.transpose(in[0], transpose->order);
    if (node.as<op::Cast>() != nullptr) return b.cast(in[0], result.type);
    if (node.as<op::Reshape>() != nullptr) return b.reshape(in[0], shape);
    if (node.as<op::Broadcast>() != nullptr) return b.broadcast(in[0], shape);
    if (node.as<op::Range>() == nullptr) return kNoValue;
    const ValueId counter = b.range(b.ints({0}, {}), b.ints(shape, {}), b.ints({1}, {}));
    return b.add(in[0], b.mul(b.cast(counter, result.type), in[1]));
  }

  const Graph& graph_;
  std::vector<int64_t> symbols_;
  GraphBuilder builder_;
  std::map<ValueId, ValueId> copies_;
};

// Whether `indices` [height, width, 2] holds (y / factor, x / factor) at two small, unequal sizes.
// Exporters compute them from the sizes by one formula, so those stand for all.
bool repeats_pixels(const Graph& graph, ValueId indices, int64_t factor) {
  for (const int64_t first : {1, 2}) {
    std::vector<int64_t> symbols(graph.symbols.size());
    for (int64_t id = 0; id < std::ssize(symbols); ++id) symbols[id] = first + id % 2;
    Probe probe(graph, symbols);
    const auto found = probe.elements(indices);
    if (!found) return false;
    const int64_t width = probe.number(graph.values[indices].shape[1]);
    for (int64_t pixel = 0; pixel < std::ssize(*found) / 2; ++pixel) {
      const int64_t y = pixel / width / factor;
      const int64_t x = pixel % width / factor;
      if ((*found)[2 * pixel] != y || (*found)[2 * pixel + 1] != x) return false;
    }
  }
  return true;
}

void match_upsampling(Rewriter& pass, const Node& node) {
  if (node.as<op::GatherNd>() == nullptr) return;
  const Shape& data = pass.shape(node.inputs[0]);
  const Shape& indices = pass.shape(node.inputs[1]);
  if (indices.size() != 3 || indices[2] != 2) return;
  const auto factor = indices[0].divide_exactly(data[0]);
  if (!factor || !factor->is_constant() || factor->constant() < 1 ||
      indices[1] != data[1] * *factor || pass.old().values[node.inputs[0]].type != DType::kF32) {
    return;
  }
  if (!repeats_pixels(pass.old(), node.inputs[1], factor->constant())) {
    return pass.note(node, "not fused as upsampling: its indices do more than repeat pixels");
  }
  GraphBuilder& builder = pass.builder();
  const ValueId picture = builder.reshape(
      pass.translated(node.inputs[0]), {1, data[0], data[1], span_of(data, 2, std::ssize(data))});
  pass.replace(node.outputs[0], builder.resize(picture, indices[0], indices[1], {}));
}

}  // namespace

Graph fuse_upsampling(const Graph& graph, std::vector<std::string>& notes) {
  return Rewriter::apply(graph, notes, match_upsampling);
}

}  // namespace minnow
