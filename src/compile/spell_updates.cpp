#include "base/error.h"
#include "compile/passes.h"
#include "compile/rewriter.h"

namespace minnow {

Graph spell_updates(const Graph& graph, std::vector<std::string>& notes) {
  return Rewriter::apply(graph, notes, [](Rewriter& pass, const Node& node) {
    const auto* linear = node.as<op::Linear>();
    if (linear == nullptr || !linear->has_updates()) return;
    MINNOW_ASSERT(linear->parts.size() == 1 && node.inputs.size() == 1);
    const Projection& part = linear->parts[0];
    GraphBuilder& b = pass.builder();
    const ValueId x = pass.translated(node.inputs[0]);
    ValueId sum = b.linear(x, {part.weight, part.bias});
    for (const LowRank& update : part.updates) {
      ValueId narrow = b.linear(x, {update.down});
      if (update.scale != 1) narrow = b.mul(narrow, b.scalar(update.scale));
      sum = b.add(sum, b.linear(narrow, {update.up}));
    }
    pass.replace(node.outputs[0], sum);
  });
}

}  // namespace minnow
