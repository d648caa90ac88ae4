#pragma once

#include <cstdint>
#include <string_view>

// The element-wise functions that graphs, constant folding and kernels all name, and their meaning.

namespace minnow {

enum class UnaryFn : uint8_t {
  kAbs,
  kNeg,
  kSquare,
  kSign,  // These four also take integers.
  kFloor,
  kCeil,
  kRound,
  kSqrt,
  kRsqrt,
  kReciprocal,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSoftplus,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
  kErf,
  kErfc,
  kSigmoid,
  kTanh,
  kHardSwish,
  kGeluTanh,
  kGeluErf,
  kSilu,
};

enum class BinaryFn : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,  // Truncates integers.
  kMin,
  kMax,
  kPow,
  kFloorDiv,
  kFloorMod,  // Takes the divisor's sign.
  kTruncMod,  // Takes the dividend's sign.
  kAtan2,
  // Comparisons give 0 or 1.
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kEqual,
  kNotEqual,
  // Integers only.
  kBitAnd,
  kBitOr,
  kBitXor,
  kShiftLeft,
  kShiftRight,
};

[[nodiscard]] std::string_view name_of(UnaryFn fn);
[[nodiscard]] std::string_view name_of(BinaryFn fn);

[[nodiscard]] constexpr bool takes_integers(UnaryFn fn) { return fn <= UnaryFn::kSign; }
[[nodiscard]] constexpr bool takes_floats(BinaryFn fn) { return fn < BinaryFn::kBitAnd; }
[[nodiscard]] constexpr bool is_comparison(BinaryFn fn) {
  return fn >= BinaryFn::kLess && fn <= BinaryFn::kNotEqual;
}

/// kRound takes halves away from zero. kSoftplus does not overflow.
[[nodiscard]] float evaluate(UnaryFn fn, float x);
[[nodiscard]] float evaluate(BinaryFn fn, float a, float b);

/// Integer results wrap, and division by zero gives 0, so no input is undefined.
[[nodiscard]] int32_t evaluate(UnaryFn fn, int32_t x);
[[nodiscard]] int32_t evaluate(BinaryFn fn, int32_t a, int32_t b);

/// Truncates and saturates; NaN gives 0.
[[nodiscard]] int32_t truncate_to_int(float x);

/// Rounds towards minus infinity; `b` is not 0.
[[nodiscard]] constexpr int64_t floor_divide(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace minnow
