// The ops that take indices or give them.

#include "formats/mnn/lower/idioms.h"
#include "formats/mnn/lower/lowering.h"

namespace minnow::mnn {
namespace {

int axis_input(const OpContext& c, int index, int fallback) {
  return c.has_input(index) ? c.constant_int(index) : fallback;
}

void lower_gather(OpContext& c) {
  const auto* table = c.op.parameters_as_Axis();
  const int axis = table != nullptr ? table->axis() : axis_input(c, 2, 0);
  c.add_output(c.builder.gather(c.input(0), c.input(1), axis));
}

void lower_gather_nd(OpContext& c) {
  const auto* batch = c.op.parameters_as_Axis();
  if (batch != nullptr && batch->axis() != 0) throw unsupported_kind("batch_dims", batch->axis());
  c.add_output(c.builder.gather_nd(c.input(0), c.input(1)));
}

void lower_gather_elements(OpContext& c) {
  c.add_output(c.builder.gather_elements(c.input(0), c.input(1), axis_input(c, 2, 0)));
}

std::optional<BinaryFn> scatter_combination(const OpContext& c) {
  const auto* table = c.op.parameters_as_Binary();
  if (table == nullptr || static_cast<int>(table->kind()) < 0) return std::nullopt;
  switch (table->kind()) {
    case schema::BinaryKind::Add: return BinaryFn::kAdd;
    case schema::BinaryKind::Sub: return BinaryFn::kSub;
    case schema::BinaryKind::Mul: return BinaryFn::kMul;
    case schema::BinaryKind::Min: return BinaryFn::kMin;
    case schema::BinaryKind::Max: return BinaryFn::kMax;
    default: throw unsupported_kind("scatter reduction", table->kind());
  }
}

void lower_scatter_nd(OpContext& c) {
  const ValueId updates = c.input(1);
  const auto zeros = [&] {
    const Shape shape = c.extents(2);
    return c.builder.broadcast(scalar_like(c.builder, updates, 0), shape);
  };
  const ValueId data = c.has_input(3) ? c.input(3) : zeros();
  c.add_output(c.builder.scatter_nd(data, c.input(0), updates, scatter_combination(c)),
               c.operand(1).format);
}

void lower_scatter_elements(OpContext& c) {
  c.add_output(c.builder.scatter_elements(c.input(0), c.input(1), c.input(2), axis_input(c, 3, 0),
                                          scatter_combination(c)));
}

void lower_where(OpContext& c) { c.add_output(c.builder.non_zero(c.input())); }

// (indices, depth, on, off). It adds an axis of that depth, which is `on` where it equals the
// index.
void lower_one_hot(OpContext& c) {
  GraphBuilder& builder = c.builder;
  const ValueId ids = insert_axes(builder, c.input(0), {-1});
  const ValueId places = builder.range(builder.ints({0}, {}), c.input(1), builder.ints({1}, {}));
  ValueId result = builder.binary(BinaryFn::kEqual, ids, places);
  const bool is_plain = builder.known_ints(c.input(2)) == std::vector<Dim>{1} &&
                        builder.known_ints(c.input(3)) == std::vector<Dim>{0};
  if (!is_plain) result = builder.select(result, c.input(2), c.input(3));
  c.add_output(move_axis(builder, result, -1, c.parameters<schema::OneHot>().axis()));
}

void lower_top_k(OpContext& c) {
  const std::vector<Dim> k = c.extents(1);
  if (k.size() != 1) throw Error(ErrorCode::kBadModel, "its k has {} elements", k.size());
  const auto* table = c.op.parameters_as_TopK();
  const auto [values, indices] =
      c.builder.top_k(c.input(), axis_input(c, 2, -1), k[0], table == nullptr || table->largest());
  c.add_output(values);
  c.add_output(indices, c.operand(1).format);
}

void lower_arg_extreme(OpContext& c) {
  if (c.is_packed()) throw Error(ErrorCode::kUnsupported, "its Caffe form is not supported");
  const int axis = c.parameters<schema::ArgMax>().axis();
  const bool largest = c.op.type() == schema::OpType::ArgMax;
  c.add_output(remove_axes(c.builder, c.builder.top_k(c.input(), axis, 1, largest).second, {axis}));
}

}  // namespace

Lowering find_indexing_op(schema::OpType type) {
  using enum schema::OpType;
  switch (type) {
    case Gather:
    case GatherV2: return lower_gather;
    case GatherND: return lower_gather_nd;
    case GatherElements: return lower_gather_elements;
    case ScatterNd: return lower_scatter_nd;
    case ScatterElements: return lower_scatter_elements;
    case Where: return lower_where;
    case OneHot: return lower_one_hot;
    case TopKV2: return lower_top_k;
    case ArgMax:
    case ArgMin: return lower_arg_extreme;
    default: return nullptr;
  }
}

}  // namespace minnow::mnn
