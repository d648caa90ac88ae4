// Element-wise ops, reductions and matrix products.

#include <array>
#include <numeric>

#include "formats/mnn/lower/idioms.h"
#include "formats/mnn/lower/lowering.h"
#include "formats/mnn/stored_data.h"

namespace minnow::mnn {
namespace {

UnaryFn unary_function(schema::UnaryKind kind) {
  using enum UnaryFn;
  // By the numbers of UnaryKind.
  static constexpr std::array<std::optional<UnaryFn>, 35> kFunctions{
      kAbs,         kNeg,   kFloor,   kCeil,  kSquare,    kSqrt,     kRsqrt,      kExp,   kLog,
      kSin,         kCos,   kTan,     kAsin,  kAcos,      kAtan,     kReciprocal, kLog1p, kSoftplus,
      kAcosh,       kSinh,  kAsinh,   kAtanh, kSign,      kRound,    kCosh,       kErf,   kErfc,
      std::nullopt, kExpm1, kSigmoid, kTanh,  kHardSwish, kGeluTanh, kGeluErf,    kSilu};
  const auto index = static_cast<size_t>(kind);
  if (index >= kFunctions.size() || !kFunctions[index]) throw unsupported_kind("function", kind);
  return *kFunctions[index];
}

void lower_unary(OpContext& c) {
  c.add_output(c.builder.unary(unary_function(c.parameters<schema::Unary>().kind()), c.input()));
}

template <UnaryFn kFunction>
void lower_function(OpContext& c) {
  c.add_output(c.builder.unary(kFunction, c.input()));
}

BinaryFn binary_function(schema::BinaryKind kind, DType type) {
  using enum schema::BinaryKind;
  switch (kind) {
    case Add: return BinaryFn::kAdd;
    case Sub: return BinaryFn::kSub;
    case Mul: return BinaryFn::kMul;
    case Div:
    case RealDiv: return BinaryFn::kDiv;
    case Pow: return BinaryFn::kPow;
    case Min: return BinaryFn::kMin;
    case Max: return BinaryFn::kMax;
    case Greater: return BinaryFn::kGreater;
    case GreaterEqual: return BinaryFn::kGreaterEqual;
    case Less: return BinaryFn::kLess;
    case LessEqual: return BinaryFn::kLessEqual;
    case Equal: return BinaryFn::kEqual;
    case Xor:
    case NotEqual: return BinaryFn::kNotEqual;
    case FloorDiv: return BinaryFn::kFloorDiv;
    case FloorMod: return BinaryFn::kFloorMod;
    case Mod: return type == DType::kI32 ? BinaryFn::kFloorMod : BinaryFn::kTruncMod;
    case Atan2: return BinaryFn::kAtan2;
    case BitAnd: return BinaryFn::kBitAnd;
    case BitOr: return BinaryFn::kBitOr;
    case BitXor: return BinaryFn::kBitXor;
    case ShiftLeft: return BinaryFn::kShiftLeft;
    case ShiftRight: return BinaryFn::kShiftRight;
    default: throw unsupported_kind("function", kind);
  }
}

ValueId combine(GraphBuilder& builder, schema::BinaryKind kind, ValueId a, ValueId b) {
  switch (kind) {
    case schema::BinaryKind::MulSilu: return gate_with_silu(builder, a, b);
    case schema::BinaryKind::SquaredDifference:
      return builder.unary(UnaryFn::kSquare, builder.binary(BinaryFn::kSub, a, b));
    case schema::BinaryKind::Or:
      a = is_nonzero(builder, a);
      return builder.binary(BinaryFn::kMax, a, is_nonzero(builder, b));
    default: return builder.binary(binary_function(kind, builder.type(a)), a, b);
  }
}

void lower_binary(OpContext& c) {
  const auto& table = c.parameters<schema::Binary>();
  ValueId y = combine(c.builder, table.kind(), c.input(0), c.input(1));
  if (table.activation() == 1) {
    y = relu(c.builder, y);
  } else if (table.activation() != 0) {
    throw unsupported_kind("activation", table.activation());
  }
  const bool second_is_wider = c.builder.rank(c.input(1)) > c.builder.rank(c.input(0));
  c.add_output(y, c.operand(second_is_wider ? 1 : 0).format);
}

BinaryFn eltwise_function(schema::EltwiseKind kind) {
  switch (kind) {
    case schema::EltwiseKind::Product: return BinaryFn::kMul;
    case schema::EltwiseKind::Sum: return BinaryFn::kAdd;
    case schema::EltwiseKind::Max: return BinaryFn::kMax;
    case schema::EltwiseKind::Sub: return BinaryFn::kSub;
  }
  throw unsupported_kind("function", kind);
}

void lower_eltwise(OpContext& c) {
  const auto& table = c.parameters<schema::Eltwise>();
  const std::vector<float> coefficients = copy_of(table.coefficients());
  std::vector<ValueId> terms = c.all_inputs();
  for (size_t i = 0; i < terms.size(); ++i) {
    if (i < coefficients.size() && coefficients[i] != 1) {
      terms[i] = c.builder.mul(terms[i], c.builder.scalar(coefficients[i]));
    }
    if (i > 0) terms[i] = c.builder.binary(eltwise_function(table.kind()), terms[i - 1], terms[i]);
  }
  c.add_output(terms.back());
}

void lower_cast(OpContext& c) {
  const schema::DataType to = c.parameters<schema::Cast>().to();
  c.add_output(to == schema::DataType::Bool ? is_nonzero(c.builder, c.input())
                                            : c.builder.cast(c.input(), runtime_type(to)));
}

void lower_cast_like(OpContext& c) {
  c.add_output(c.builder.cast(c.input(0), c.builder.type(c.input(1))));
}

void lower_select(OpContext& c) {
  const ValueId condition =
      c.builder.type(c.input()) == DType::kI32 ? c.input() : is_nonzero(c.builder, c.input());
  c.add_output(c.builder.select(condition, c.input(1), c.input(2)), c.operand(1).format);
}

ValueId leaky_relu(GraphBuilder& builder, ValueId x, ValueId slope) {
  const ValueId negative = builder.binary(BinaryFn::kLess, x, builder.scalar(0));
  return builder.select(negative, builder.mul(x, slope), x);
}

void lower_relu(OpContext& c) {
  const auto* table = c.op.parameters_as_Relu();
  if (table == nullptr || table->slope() == 0) return c.add_output(relu(c.builder, c.input()));
  c.add_output(leaky_relu(c.builder, c.input(), c.builder.scalar(table->slope())));
}

void lower_prelu(OpContext& c) {
  const std::vector<float> slopes = copy_of(c.parameters<schema::PRelu>().slope());
  c.add_output(leaky_relu(c.builder, c.input(), per_channel(c.builder, c.operand(), slopes)));
}

void lower_clamp(OpContext& c) {
  const auto* table = c.op.parameters_as_Clamp();
  c.add_output(table != nullptr ? clamp(c.builder, c.input(), table->low(), table->high())
                                : clamp(c.builder, c.input(), 0, 6));
}

// The values to reduce, and how.
std::pair<ValueId, ReduceFn> prepare_reduction(GraphBuilder& builder, schema::ReductionKind kind,
                                               ValueId x) {
  using enum schema::ReductionKind;
  switch (kind) {
    case Sum: return {x, ReduceFn::kSum};
    case SumOfAbs: return {builder.unary(UnaryFn::kAbs, x), ReduceFn::kSum};
    case SumOfSquares: return {builder.unary(UnaryFn::kSquare, x), ReduceFn::kSum};
    case Mean: return {x, ReduceFn::kMean};
    case Max: return {x, ReduceFn::kMax};
    case Min: return {x, ReduceFn::kMin};
    case Product: return {x, ReduceFn::kProduct};
    case Any: return {is_nonzero(builder, x), ReduceFn::kMax};
    case All: return {is_nonzero(builder, x), ReduceFn::kMin};
  }
  throw unsupported_kind("reduction", kind);
}

void lower_reduction(OpContext& c) {
  const auto& table = c.parameters<schema::Reduction>();
  const int rank = c.builder.rank(c.input());
  std::vector<int> axes = copy_of(table.axes());
  if (axes.empty() && c.has_input(1)) axes = c.constant_ints(1);
  if (axes.empty() || rank == 0) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  auto [x, function] = prepare_reduction(c.builder, table.kind(), c.input());
  const std::vector<bool> reduced = mark_axes(axes, rank);
  for (int axis = rank - 1; axis >= 0; --axis) {
    if (reduced[axis]) x = c.builder.reduce(function, x, axis);
  }
  c.add_output(table.keep_dims() ? x : remove_axes(c.builder, x, axes));
}

void lower_softmax(OpContext& c) {
  c.add_output(c.builder.softmax(c.input(), c.parameters<schema::Axis>().axis()));
}

void lower_cum_sum(OpContext& c) {
  op::CumSum options{GraphBuilder::resolve_axis(c.constant_int(1), c.builder.rank(c.input()))};
  if (const auto* table = c.op.parameters_as_CumSum()) {
    options.exclusive = table->exclusive();
    options.reverse = table->reverse();
  }
  c.add_output(c.builder.cum_sum(c.input(), options));
}

// A vector is a row on the left and a column on the right, as in NumPy.
template <typename Table>
void lower_matmul(OpContext& c) {
  const auto& table = c.parameters<Table>();
  std::vector<int> added_axes;
  const auto as_matrix = [&](ValueId x, int vector_axis, bool transposed) {
    if (c.builder.rank(x) != 1) return transposed ? move_axis(c.builder, x, -1, -2) : x;
    added_axes.push_back(vector_axis);
    return insert_axes(c.builder, x, {vector_axis});
  };
  const ValueId a = as_matrix(c.input(0), -2, table.transpose_a());
  const ValueId b = as_matrix(c.input(1), -1, table.transpose_b());
  const ValueId y = remove_axes(c.builder, c.builder.matmul(a, b), added_axes);
  c.add_output(c.has_input(2) ? c.builder.add(y, c.input(2)) : y);
}

}  // namespace

Lowering find_arithmetic_op(schema::OpType type) {
  using enum schema::OpType;
  switch (type) {
    case UnaryOp: return lower_unary;
    case Sigmoid: return lower_function<UnaryFn::kSigmoid>;
    case TanH: return lower_function<UnaryFn::kTanh>;
    case BinaryOp: return lower_binary;
    case Eltwise: return lower_eltwise;
    case Cast: return lower_cast;
    case CastLike: return lower_cast_like;
    case Select: return lower_select;
    case ReLU: return lower_relu;
    case PReLU: return lower_prelu;
    case ReLU6: return lower_clamp;
    case Reduction: return lower_reduction;
    case Softmax: return lower_softmax;
    case CumSum: return lower_cum_sum;
    case MatMul: return lower_matmul<schema::MatMul>;
    case BatchMatMul: return lower_matmul<schema::BatchMatMul>;
    default: return nullptr;
  }
}

}  // namespace minnow::mnn
