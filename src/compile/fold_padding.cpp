#include "compile/fold_padding.h"

#include <string>
#include <vector>

#include "compile/rewriter.h"

namespace minnow {
namespace {

void fold_into_convolution(Rewriter& pass, const Node& node) {
  const auto* convolution = node.as<op::Conv2d>();
  if (convolution == nullptr || convolution->transposed) return;
  // Exporters pad with the channels first, and the convolution has them last.
  const Node* padding = &pass.old().producer(node.inputs[0]);
  std::vector<int> order{0, 1, 2, 3};
  if (const auto* transpose = padding->as<op::Transpose>()) {
    order = transpose->order;
    padding = &pass.old().producer(padding->inputs[0]);
  }
  const auto* pad = padding->as<op::Pad>();
  if (pad == nullptr || pad->mode != PadMode::kConstant || pass.scalar(padding->inputs[1]) != 0) {
    return;
  }
  op::Conv2d folded = *convolution;
  for (int axis = 0; axis < 4; ++axis) {
    const int own = order[axis];
    const Dim added = pass.shape(padding->outputs[0])[own] - pass.shape(padding->inputs[0])[own];
    if (added == 0 && pad->before[own] == 0) continue;
    const Dim after = added - pad->before[own];
    if (axis == 0 || axis == 3 || !after.is_constant() || !pad->before[own].is_constant() ||
        after.constant() < 0 || pad->before[own].constant() < 0) {
      return;
    }
    folded.window.pad_before[axis - 1] = folded.window.pad_before[axis - 1] + pad->before[own];
    folded.window.pad_after[axis - 1] = folded.window.pad_after[axis - 1] + after;
  }
  GraphBuilder& builder = pass.builder();
  const ValueId picture = builder.transpose(pass.translated(padding->inputs[0]), order);
  pass.replace(node.outputs[0], builder.conv2d(picture, std::move(folded)));
}

}  // namespace

Graph fold_padding(const Graph& graph) {
  std::vector<std::string> no_notes;
  return Rewriter::apply(graph, no_notes, fold_into_convolution);
}

}  // namespace minnow
