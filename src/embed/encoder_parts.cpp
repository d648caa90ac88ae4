#include "embed/encoder_parts.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/memory_claims.h"

namespace minnow::embed {

void quantise_body(EncoderParts& parts, FunctionRef<Matrix(const Matrix&)> quantise,
                   const Monitor& monitor) {
  std::vector<Node*> layers;
  int64_t weights = 0;
  for (Node& node : parts.body.nodes) {
    const auto* linear = node.as<op::Linear>();
    // Before it is compiled, a layer has one part.
    if (linear == nullptr || linear->parts[0].weight->is_quantised()) continue;
    layers.push_back(&node);
    weights += linear->parts[0].weight->rows * linear->parts[0].weight->columns;
  }
  // A byte for each weight here, and another once they are packed.
  require_memory(2 * weights, "the model's weights");
  int64_t done = 0;
  for (Node* node : layers) {
    op::Linear linear = *node->as<op::Linear>();
    linear.parts[0].weight = std::make_shared<const Matrix>(quantise(*linear.parts[0].weight));
    node->op = std::make_shared<const Op>(std::move(linear));
    monitor.report({"Quantising weights", ++done, std::ssize(layers)});
  }
}

Dim row_symbol(const Graph& body) {
  const int input = body.find_input(kEmbeddingsInput);
  MINNOW_ASSERT(input >= 0);
  const Shape& shape = body.values[body.inputs[input].value].shape;
  const auto rows =
      std::ranges::find_if(shape, [](const Dim& dim) { return dim.as_symbol() == 0; });
  MINNOW_ASSERT(rows != shape.end());
  return *rows;
}

}  // namespace minnow::embed
