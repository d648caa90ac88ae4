#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace minnow {

/// Adds ops to a graph. Each method is an op's shape rule: it checks its operands, throwing
/// kBadModel with what it found, so that back ends need not. Axes may be negative.
///
/// It folds as it goes. Arithmetic and movement on small integer tensors known at load give another
/// such tensor; a reshape of a reshape is one reshape; transposes combine or cancel; an op that
/// changes nothing returns its operand. What is left unused goes in finish().
class GraphBuilder {
 public:
  GraphBuilder() = default;
  /// Continues a finished graph.
  explicit GraphBuilder(Graph graph) : graph_(std::move(graph)) {}

  [[nodiscard]] const Graph& graph() const { return graph_; }
  /// A copy, since adding an op moves the values.
  [[nodiscard]] Shape shape(ValueId x) const { return graph_.values[x].shape; }
  [[nodiscard]] int rank(ValueId x) const { return graph_.values[x].rank(); }
  [[nodiscard]] DType type(ValueId x) const { return graph_.values[x].type; }
  [[nodiscard]] Dim extent(ValueId x, int axis) const;
  /// `axis` counted from the front; throws if it is not one of `rank` axes.
  [[nodiscard]] static int resolve_axis(int64_t axis, int rank);

  /// The name of the nodes added from now on.
  void set_name(std::string name) { name_ = std::move(name); }
  void output(std::string name, ValueId x);
  [[nodiscard]] Graph finish();

  // ---- Sources

  /// A size that the caller gives at run time.
  Dim symbol(std::string name, Interval bounds = {1, kDefaultSymbolMax});
  ValueId input(std::string name, DType type, Shape shape);
  ValueId constant(Storage storage, Shape shape, Bytes bytes);
  ValueId floats(std::vector<float> elements, Shape shape);
  ValueId scalar(float value) { return floats({value}, {}); }
  ValueId ints(std::vector<Dim> elements, Shape shape);
  /// `shape` ends in [queries, keys], and its other extents multiply to the number of rules.
  ValueId mask(std::vector<MaskRule> planes, Shape shape);

  /// The elements of an integer tensor if they are known at load.
  [[nodiscard]] std::optional<std::vector<Dim>> known_ints(ValueId x) const;
  /// The same; or else new symbols within `bounds`, which take their values during the run.
  std::vector<Dim> read_ints(ValueId x, Interval bounds = {INT32_MIN, INT32_MAX});
  /// The rule, if `x` is a one-plane mask(), however it was reshaped, cast or picked out.
  [[nodiscard]] std::optional<MaskRule> known_mask(ValueId x) const;

  // ---- Moving elements

  /// One extent may be the constant -1.
  ValueId reshape(ValueId x, Shape shape);
  /// `count` elements from `start`, which is not negative. Nothing is clamped.
  ValueId slice(ValueId x, int axis, const Dim& start, const Dim& count, int64_t step = 1);
  ValueId transpose(ValueId x, std::vector<int> order);
  /// To the shape that `x` and `shape` broadcast to, as ONNX's Expand.
  ValueId broadcast(ValueId x, const Shape& shape);
  ValueId concat(std::vector<ValueId> parts, int axis);
  /// `fill` is a scalar of x's type.
  ValueId pad(ValueId x, std::vector<Dim> before, const std::vector<Dim>& after, PadMode mode,
              ValueId fill);
  ValueId gather(ValueId data, ValueId indices, int axis);
  ValueId gather_nd(ValueId data, ValueId indices);
  ValueId gather_elements(ValueId data, ValueId indices, int axis);
  ValueId scatter_nd(ValueId data, ValueId indices, ValueId updates,
                     std::optional<BinaryFn> combine = {});
  ValueId scatter_elements(ValueId data, ValueId indices, ValueId updates, int axis,
                           std::optional<BinaryFn> combine = {});
  ValueId non_zero(ValueId x);
  /// Three scalars of one type.
  ValueId range(ValueId start, ValueId limit, ValueId step);

  // ---- Arithmetic

  ValueId unary(UnaryFn fn, ValueId x);
  ValueId binary(BinaryFn fn, ValueId a, ValueId b);
  ValueId add(ValueId a, ValueId b) { return binary(BinaryFn::kAdd, a, b); }
  ValueId mul(ValueId a, ValueId b) { return binary(BinaryFn::kMul, a, b); }
  ValueId select(ValueId condition, ValueId if_true, ValueId if_false);
  ValueId cast(ValueId x, DType type);
  /// The axis stays, with extent 1.
  ValueId reduce(ReduceFn fn, ValueId x, int axis);
  ValueId cum_sum(ValueId x, op::CumSum options);
  /// Values, then indices, along any axis.
  std::pair<ValueId, ValueId> top_k(ValueId x, int axis, const Dim& k, bool largest = true);
  ValueId softmax(ValueId x, int axis);
  /// An all-zero bias is dropped.
  ValueId norm(ValueId x, op::Norm options);

  // ---- Layers

  ValueId linear(ValueId x, Projection projection);
  ValueId experts(ValueId x, ValueId weights, ValueId choices, op::Experts options);
  /// As numpy.matmul, for operands of rank 2 or more.
  ValueId matmul(ValueId a, ValueId b);
  /// A plain 1 x 1 convolution becomes a Linear. For a transposed one the padding is taken off the
  /// output, and a negative `pad_after` extends it.
  ValueId conv2d(ValueId x, op::Conv2d options);
  ValueId unfold(ValueId x, const Window& window);
  ValueId pool(ValueId x, const op::Pool& options);
  ValueId resize(ValueId x, const Dim& height, const Dim& width, op::Resize options);
  ValueId rope(ValueId x, ValueId cos, ValueId sin, op::Rope options = {});
  /// A `mask` that is a known_mask() replaces the rule in `options`. Sets the default scale.
  ValueId attention(ValueId q, ValueId k, ValueId v, op::Attention options,
                    ValueId mask = kNoValue);
  ValueId linear_attention(ValueId qkv, ValueId log_decay, ValueId beta,
                           op::LinearAttention options);
  ValueId short_conv(ValueId x, op::ShortConv options);

  // ---- For passes, whose nodes have been checked already

  /// Adds a node as it is. Its outputs get the types and shapes of `results`.
  std::vector<ValueId> append(Node node, std::vector<Value> results);

 private:
  ValueId emit(Op op, std::vector<ValueId> inputs, DType type, Shape shape);
  /// Throws if the two cannot be equal; otherwise leaves the check to the next node, if needed.
  void require_equal(const Dim& left, const Dim& right, std::string_view what);
  void require_shape(ValueId x, const Shape& shape, std::string_view what);
  void require_type(ValueId x, DType type, std::string_view what) const;
  void require_rank(ValueId x, int lowest, int highest, std::string_view what) const;
  Shape broadcast_shapes(const Shape& a, const Shape& b);
  Shape windowed_shape(ValueId x, const Window& window, const Dim& channels);
  ValueId swap_with_last(ValueId x, int axis);
  /// The result of an op that only moves elements, if `x` is known at load. `source` maps each
  /// element of the result to one of `x`.
  std::optional<ValueId> fold_moved(ValueId x, const Shape& shape,
                                    FunctionRef<int64_t(int64_t)> source);

  Graph graph_;
  std::string name_;
  std::vector<Requirement> pending_;
};

}  // namespace minnow
