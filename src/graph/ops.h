#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/bytes.h"
#include "base/scalar_ops.h"
#include "graph/dim.h"
#include "graph/matrix.h"

// What each op means. Shape rules are in GraphBuilder; no op knows a device or a file format.
// Axes here are never negative. Inputs in [brackets] may be absent.

namespace minnow {

/// Booleans are kI32, 0 or 1. Both types take four bytes.
enum class DType : uint8_t { kF32, kI32 };

/// Which keys a query may see, stated as a rule rather than a square buffer.
struct MaskRule {
  bool causal = false;  // Query i sees key j only if j <= i,
  int64_t window = 0;   // and, if this is positive, only if j > i - window.
  /// If set, `causal` binds only the queries before this row; the others see every key.
  std::optional<Dim> causal_rows;

  friend bool operator==(const MaskRule&, const MaskRule&) = default;
};

/// What an adapter adds to a matrix's product with x: up * (scale * (down * x)). Neither of its
/// matrices is quantised.
struct LowRank {
  std::shared_ptr<const Matrix> down;  // [rank, inputs].
  std::shared_ptr<const Matrix> up;    // [outputs, rank].
  float scale = 1;
};

/// One matrix of a Linear op. `bias` is empty or has an entry for each row of `weight`.
struct Projection {
  std::shared_ptr<const Matrix> weight;
  std::vector<float> bias;
  std::vector<LowRank> updates;  // Only in a Linear op that is about to be compiled and run.
};

/// The matrices of one of the networks of an Experts op.
struct Expert {
  std::vector<Projection> inner;  // Each reads the op's input.
  Projection outer;               // Reads the activation, and gives the expert's result.
};

/// The terms of an element-wise formula. Each is a row as long as the formula's result, and an
/// operand is the place of an earlier term.
namespace term {

/// The outputs `start`, `start + step` and so on of the expert's inner matrix number `part`.
struct Columns {
  int part = 0;
  int64_t start = 0;
  int64_t step = 1;
};

struct Number {
  float value = 0;
};

struct Unary {
  UnaryFn fn = UnaryFn::kAbs;
  int operand = 0;
};

/// Not a comparison.
struct Binary {
  BinaryFn fn = BinaryFn::kAdd;
  int left = 0;
  int right = 0;
};

}  // namespace term

using Term = std::variant<term::Columns, term::Number, term::Unary, term::Binary>;

/// The formula fn(gate) * up.
[[nodiscard]] std::vector<Term> gated_activation(UnaryFn fn, term::Columns gate = {.part = 0},
                                                 term::Columns up = {.part = 1});

/// A sliding window over height and width; each pair is (y, x).
struct Window {
  std::array<int64_t, 2> kernel{1, 1};
  std::array<int64_t, 2> stride{1, 1};
  std::array<int64_t, 2> dilation{1, 1};
  std::array<Dim, 2> pad_before;
  std::array<Dim, 2> pad_after;
};

enum class ReduceFn : uint8_t { kSum, kMean, kMax, kMin, kProduct };
enum class PadMode : uint8_t { kConstant, kReflect, kSymmetric, kEdge };

namespace op {

// ---- Sources

struct Input {
  static constexpr const char* kName = "Input";
};

struct Constant {
  static constexpr const char* kName = "Constant";
  Storage storage = Storage::kF32;
  Bytes bytes;
};

/// An integer tensor whose elements are known at load: all that is left of shape arithmetic.
struct Ints {
  static constexpr const char* kName = "Ints";
  std::vector<Dim> elements;
};

/// (integers) -> nothing. Gives each symbol the value of one element, for shapes that depend on
/// data.
struct ReadSymbols {
  static constexpr const char* kName = "ReadSymbols";
  std::vector<SymbolId> symbols;
};

/// Additive masks [..., queries, keys], one for each rule: 0 where visible, else minus infinity.
/// Attention takes the rule itself, so this is computed only if another op reads it.
struct Mask {
  static constexpr const char* kName = "Mask";
  std::vector<MaskRule> planes;
};

// ---- Moving elements, of either type. The output's shape completes each definition.

/// An alias: no element moves.
struct Reshape {
  static constexpr const char* kName = "Reshape";
};

/// out[.., i, ..] = x[.., start + i * step, ..]. The step may be negative.
struct Slice {
  static constexpr const char* kName = "Slice";
  int axis = 0;
  Dim start;
  int64_t step = 1;
};

/// The output's axis i is the input's axis order[i].
struct Transpose {
  static constexpr const char* kName = "Transpose";
  std::vector<int> order;
};

struct Broadcast {
  static constexpr const char* kName = "Broadcast";
};

struct Concat {
  static constexpr const char* kName = "Concat";
  int axis = 0;
};

/// (x, scalar fill). `before` has an entry for each axis.
struct Pad {
  static constexpr const char* kName = "Pad";
  PadMode mode = PadMode::kConstant;
  std::vector<Dim> before;
};

// The gathers and scatters follow ONNX: a negative index counts from the end, and one out of range
// is an error.

/// (data, indices). A Constant `data` is read as stored, without being widened first.
struct Gather {
  static constexpr const char* kName = "Gather";
  int axis = 0;
};

struct GatherNd {
  static constexpr const char* kName = "GatherNd";
};

struct GatherElements {
  static constexpr const char* kName = "GatherElements";
  int axis = 0;
};

/// (data, indices, updates). With no `combine`, an update replaces the element.
struct ScatterNd {
  static constexpr const char* kName = "ScatterNd";
  std::optional<BinaryFn> combine;
};

struct ScatterElements {
  static constexpr const char* kName = "ScatterElements";
  int axis = 0;
  std::optional<BinaryFn> combine;
};

/// (x) -> the coordinates [count, rank] of its non-zero elements.
struct NonZero {
  static constexpr const char* kName = "NonZero";
};

/// (scalar start, scalar step) -> start + i * step.
struct Range {
  static constexpr const char* kName = "Range";
};

// ---- Element by element, with NumPy's broadcasting

struct Unary {
  static constexpr const char* kName = "Unary";
  UnaryFn fn = UnaryFn::kAbs;
};

/// Both operands have one type. Comparisons give kI32.
struct Binary {
  static constexpr const char* kName = "Binary";
  BinaryFn fn = BinaryFn::kAdd;
};

/// (integer condition, if true, if false).
struct Select {
  static constexpr const char* kName = "Select";
};

/// To the other type; floats are truncated.
struct Cast {
  static constexpr const char* kName = "Cast";
};

/// Several element-wise ops in one sweep. Registers are numbered: first the inputs, then the result
/// of each instruction. The last is the output.
struct Map {
  static constexpr const char* kName = "Map";
  static constexpr int kMaxRegisters = 24;

  struct Instruction {
    std::variant<Unary, Binary, Select, Cast> op;
    DType operand_type = DType::kF32;  // Of the last operand.
    std::vector<int> operands;
  };
  std::vector<Instruction> instructions;
};

// ---- Along one axis

/// The axis stays, with extent 1.
struct Reduce {
  static constexpr const char* kName = "Reduce";
  ReduceFn fn = ReduceFn::kSum;
  int axis = 0;
};

struct CumSum {
  static constexpr const char* kName = "CumSum";
  int axis = 0;
  bool exclusive = false;
  bool reverse = false;
};

/// (x) -> (values, indices) over the last axis, best first; the lower index wins a tie.
struct TopK {
  static constexpr const char* kName = "TopK";
  bool largest = true;
};

/// Over the last axis.
struct Softmax {
  static constexpr const char* kName = "Softmax";
};

/// Over the last axis: (x - mean) / sqrt(variance + epsilon) * gain + bias. `rms` takes the mean as
/// 0. Gain and bias may each be empty.
struct Norm {
  static constexpr const char* kName = "Norm";
  bool rms = false;
  float epsilon = 0;
  std::vector<float> gain;
  std::vector<float> bias;
};

// ---- Products

/// (x [..., in], [residual]) -> one output [..., out] for each part: x times the part's weight,
/// transposed, plus its bias. If `gated` there are two parts and the one output is gate(first) *
/// second. With a residual there is one part, and the output is (product + bias) + residual.
/// Outputs and the residual may have any shape with the right number of elements.
struct Linear {
  static constexpr const char* kName = "Linear";
  std::vector<Projection> parts;
  bool gated = false;
  UnaryFn gate = UnaryFn::kSilu;  // Or kGeluTanh or kGeluErf.

  [[nodiscard]] bool has_updates() const {
    return std::ranges::any_of(parts, [](const Projection& part) { return !part.updates.empty(); });
  }
};

/// A mixture of experts. (x [rows, in], weights [rows, k], integer choices [rows, k]) -> [rows,
/// out]. Each row is the sum of weight * outer(activation(inner(x))) over the experts that it
/// chooses, taken in ascending order of their numbers. All experts have matrices of the same sizes.
struct Experts {
  static constexpr const char* kName = "Experts";
  static constexpr int kMaxTerms = 32;
  std::vector<Expert> experts;
  std::vector<Term> activation;  // The last term is the result.
};

/// (a [..., m, k], b [..., k, n]); the batch axes broadcast, and the ranks are equal.
struct MatMul {
  static constexpr const char* kName = "MatMul";
};

// ---- Pictures, channels last: [batch, height, width, channels]

/// The weight's rows are output channels, each [in / groups, y, x]. If `transposed` (a
/// deconvolution) the rows are input channels, each [out / groups, y, x].
struct Conv2d {
  static constexpr const char* kName = "Conv2d";
  Projection filter;
  Window window;
  int64_t groups = 1;
  bool transposed = false;
};

/// -> [batch, out height, out width, channels * y * x]: each window's elements, padded with 0.
struct Unfold {
  static constexpr const char* kName = "Unfold";
  Window window;
};

struct Pool {
  static constexpr const char* kName = "Pool";
  ReduceFn fn = ReduceFn::kMax;  // Or kMean.
  Window window;
  bool count_padding = false;
};

struct Resize {
  static constexpr const char* kName = "Resize";
  enum class Filter : uint8_t { kNearestFloor, kNearestRound, kLinear, kCubic };
  enum class Grid : uint8_t { kAsymmetric, kAlignCorners, kHalfPixel };
  Filter filter = Filter::kNearestFloor;
  Grid grid = Grid::kAsymmetric;
  float cubic_coefficient = -0.75F;
};

// ---- Transformers

/// (x [rows, heads, size], cos [rows, R], sin [rows, R]). Rotates the first R channels of each head
/// and copies the rest: out[i] = x[i] * cos[i] + partner(i) * sin[i]. The partner is -x[i + R/2] in
/// the first half and x[i - R/2] in the second; if `interleaved`, -x[i + 1] for even i, else x[i -
/// 1].
struct Rope {
  static constexpr const char* kName = "Rope";
  bool interleaved = false;
};

/// (q [rows, heads, size], k [keys, kv heads, size], v [keys, kv heads, value size], [mask]) ->
/// [rows, heads, value size]. Query head h reads key head h / (heads / kv heads).
///
/// With a `cache`, keys = rows, and each segment of the pass attends to its own state's keys and
/// then to its own new ones; `rule` counts from the state's start, and must be causal. Without one,
/// the whole input is one sequence, and a `mask` [rows, keys] may be added to every head's scores;
/// but on the CPU a pass may have several segments and no mask, and each is then a sequence.
struct Attention {
  static constexpr const char* kName = "Attention";
  float scale = 0;  // Of the scores; 0 means 1 / sqrt(size).
  MaskRule rule;
  int cache = -1;            // Ops with the same number share one cache.
  bool appends = true;       // If not, an earlier op has already added this pass's keys and values.
  std::vector<float> sinks;  // Empty, or one extra logit for each head in the softmax's sum.
  float cap = 0;             // If positive, each scaled score becomes cap * tanh(score / cap).
};

/// The gated delta rule. (qkv [rows, 2 * key heads * key size + value heads * value size], log
/// decay [rows, value heads], beta [rows, value heads]) -> [rows, value heads, value size].
///
/// It applies a causal depthwise convolution and SiLU to qkv, scales q and k to unit length if
/// `normalise`, and divides q by sqrt(key size). Then, for each row and head, S = exp(decay) * S;
/// S += k * (beta * (v - S'k))'; out = S'q. S and the convolution's window belong to the state.
struct LinearAttention {
  static constexpr const char* kName = "LinearAttention";
  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  bool normalise = true;
  int64_t taps = 0;
  std::vector<float> filter;  // [channels, taps], oldest row first.
};

/// A gated causal convolution of each channel. (rows of b, c and x [rows, 3 * channels]) -> [rows,
/// channels]. With u = b * x, row t is c[t] times the sum over k of filter[k] * u[t + 1 - taps +
/// k]. The latest rows of u belong to the state, and are zero before its start.
struct ShortConv {
  static constexpr const char* kName = "ShortConv";
  int64_t taps = 0;
  std::vector<float> filter;  // [channels, taps], oldest row first.

  [[nodiscard]] int64_t channels() const { return std::ssize(filter) / taps; }
};

}  // namespace op

using Op = std::variant<op::Input, op::Constant, op::Ints, op::ReadSymbols, op::Mask, op::Reshape,
                        op::Slice, op::Transpose, op::Broadcast, op::Concat, op::Pad, op::Gather,
                        op::GatherNd, op::GatherElements, op::ScatterNd, op::ScatterElements,
                        op::NonZero, op::Range, op::Unary, op::Binary, op::Select, op::Cast,
                        op::Map, op::Reduce, op::CumSum, op::TopK, op::Softmax, op::Norm,
                        op::Linear, op::Experts, op::MatMul, op::Conv2d, op::Unfold, op::Pool,
                        op::Resize, op::Rope, op::Attention, op::LinearAttention, op::ShortConv>;

[[nodiscard]] const char* name_of(const Op& op);

/// Whether the op reads or writes a conversation's state, and so sees the segments of a pass.
[[nodiscard]] bool is_stateful(const Op& op);

/// Whether the op's state forgets older rows, so that it cannot be cut back to any length.
[[nodiscard]] bool is_recurrent(const Op& op);

/// Every matrix of every expert.
[[nodiscard]] std::vector<const Matrix*> expert_matrices(const op::Experts& op);

}  // namespace minnow
