// Gemma 4's tower looks up its positions as one_hot(ids) times a table of 10,240 rows. As a product
// that takes hundreds of megabytes, nearly all zeros; as a Gather it takes none.

#include <numeric>
#include <optional>

#include "compile/passes.h"
#include "compile/rewriter.h"
#include "graph/folding.h"

namespace minnow {
namespace {

/// Whether `value` is the vector 0, 1, ..., count - 1.
bool counts_from_zero(const Rewriter& pass, ValueId value, const Dim& count) {
  if (pass.shape(value) != Shape{count}) return false;
  if (const Node* range = pass.source<op::Range>(value)) {
    return pass.scalar(range->inputs[0]) == 0 && pass.scalar(range->inputs[1]) == 1;
  }
  std::vector<float> counted(count.constant());
  std::iota(counted.begin(), counted.end(), 0.0F);
  return pass.old().constant_floats(value) == counted;
}

/// The new graph's ids [..., 1], if `rows` [..., depth] is 1 at each id and otherwise 0.
std::optional<ValueId> one_hot_ids(Rewriter& pass, ValueId rows) {
  const Graph& graph = pass.old();
  if (graph.made_by<op::Cast>(rows) == nullptr) return std::nullopt;
  ValueId hits = graph.producer(rows).inputs[0];
  const auto* transpose = graph.made_by<op::Transpose>(hits);
  if (transpose != nullptr) {
    if (transpose->order.back() != graph.values[hits].rank() - 1) return std::nullopt;
    hits = graph.producer(hits).inputs[0];
  }
  const auto* test = graph.made_by<op::Binary>(hits);
  if (test == nullptr || test->fn != BinaryFn::kEqual) return std::nullopt;
  const std::vector<ValueId>& compared = graph.producer(hits).inputs;
  const Value& ids = graph.values[compared[0]];
  if (ids.type != DType::kI32 || ids.shape.empty() || ids.shape.back() != 1 ||
      !counts_from_zero(pass, compared[1], pass.shape(rows).back())) {
    return std::nullopt;
  }
  const ValueId found = pass.translated(compared[0]);
  return transpose != nullptr ? pass.builder().transpose(found, transpose->order) : found;
}

void match_lookup(Rewriter& pass, const Node& node) {
  if (node.as<op::MatMul>() == nullptr || pass.source<op::Constant>(node.inputs[1]) == nullptr) {
    return;
  }
  const Shape& tables = pass.shape(node.inputs[1]);
  const Dim depth = tables[tables.size() - 2];
  if (!depth.is_constant() || pass.shape(node.inputs[0]).back() != depth) return;
  const std::optional<ValueId> ids = one_hot_ids(pass, node.inputs[0]);
  if (!ids) return;

  GraphBuilder& builder = pass.builder();
  const auto number = [&](const Dim& value) { return builder.ints({value}, {}); };
  const ValueId nearest = builder.binary(
      BinaryFn::kMin, builder.binary(BinaryFn::kMax, *ids, number(0)), number(depth - 1));
  // The tables of a batch become one, and each one's ids are moved to its place in that.
  const Dim all_rows = span_of(tables, 0, std::ssize(tables) - 1);
  Shape batch(tables.begin(), tables.end() - 2);
  batch.insert(batch.end(), {1, 1});
  const ValueId starts =
      builder.reshape(builder.range(number(0), number(all_rows), number(depth)), batch);
  const ValueId table = builder.reshape(pass.translated(node.inputs[1]), {all_rows, tables.back()});
  const ValueId rows = builder.reshape(builder.gather(table, builder.add(nearest, starts), 0),
                                       pass.shape(node.outputs[0]));
  // An id outside the table picks nothing.
  pass.replace(node.outputs[0], builder.select(builder.binary(BinaryFn::kEqual, nearest, *ids),
                                               rows, builder.scalar(0)));
}

}  // namespace

Graph fuse_lookup(const Graph& graph, std::vector<std::string>& notes) {
  return Rewriter::apply(graph, notes, match_lookup);
}

}  // namespace minnow
