#include "base/scalar_ops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

namespace minnow {
namespace {

template <typename T>
bool compare(BinaryFn fn, T a, T b) {
  switch (fn) {
    case BinaryFn::kLess: return a < b;
    case BinaryFn::kLessEqual: return a <= b;
    case BinaryFn::kGreater: return a > b;
    case BinaryFn::kGreaterEqual: return a >= b;
    case BinaryFn::kEqual: return a == b;
    default: return a != b;
  }
}

double evaluate_exactly(UnaryFn fn, double x) {
  switch (fn) {
    case UnaryFn::kAbs: return std::abs(x);
    case UnaryFn::kNeg: return -x;
    case UnaryFn::kSquare: return x * x;
    case UnaryFn::kSign: return x > 0 ? 1 : x < 0 ? -1 : x;
    case UnaryFn::kFloor: return std::floor(x);
    case UnaryFn::kCeil: return std::ceil(x);
    case UnaryFn::kRound: return std::round(x);
    case UnaryFn::kSqrt: return std::sqrt(x);
    case UnaryFn::kRsqrt: return 1 / std::sqrt(x);
    case UnaryFn::kReciprocal: return 1 / x;
    case UnaryFn::kExp: return std::exp(x);
    case UnaryFn::kExpm1: return std::expm1(x);
    case UnaryFn::kLog: return std::log(x);
    case UnaryFn::kLog1p: return std::log1p(x);
    case UnaryFn::kSoftplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case UnaryFn::kSin: return std::sin(x);
    case UnaryFn::kCos: return std::cos(x);
    case UnaryFn::kTan: return std::tan(x);
    case UnaryFn::kAsin: return std::asin(x);
    case UnaryFn::kAcos: return std::acos(x);
    case UnaryFn::kAtan: return std::atan(x);
    case UnaryFn::kSinh: return std::sinh(x);
    case UnaryFn::kCosh: return std::cosh(x);
    case UnaryFn::kAsinh: return std::asinh(x);
    case UnaryFn::kAcosh: return std::acosh(x);
    case UnaryFn::kAtanh: return std::atanh(x);
    case UnaryFn::kErf: return std::erf(x);
    case UnaryFn::kErfc: return std::erfc(x);
    case UnaryFn::kSigmoid: return 1 / (1 + std::exp(-x));
    case UnaryFn::kTanh: return std::tanh(x);
    case UnaryFn::kHardSwish: return x * std::clamp(x + 3, 0.0, 6.0) / 6;
    case UnaryFn::kGeluTanh:
      return x / (1 + std::exp(-2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case UnaryFn::kGeluErf: return x * std::erfc(-x * (std::numbers::sqrt2 / 2)) / 2;
    case UnaryFn::kSilu: return x / (1 + std::exp(-x));
  }
  return x;
}

int64_t evaluate_wide(BinaryFn fn, int64_t a, int64_t b) {
  switch (fn) {
    case BinaryFn::kAdd: return a + b;
    case BinaryFn::kSub: return a - b;
    case BinaryFn::kMul: return a * b;
    case BinaryFn::kDiv: return b == 0 ? 0 : a / b;
    case BinaryFn::kMin: return std::min(a, b);
    case BinaryFn::kMax: return std::max(a, b);
    case BinaryFn::kPow:
      return static_cast<int64_t>(std::clamp<double>(std::pow(a, b), INT32_MIN, INT32_MAX));
    case BinaryFn::kFloorDiv: return b == 0 ? 0 : floor_divide(a, b);
    case BinaryFn::kFloorMod: return b == 0 ? 0 : a - floor_divide(a, b) * b;
    case BinaryFn::kTruncMod: return b == 0 ? 0 : a % b;
    case BinaryFn::kAtan2: return static_cast<int64_t>(std::atan2(a, b));
    case BinaryFn::kBitAnd: return a & b;
    case BinaryFn::kBitOr: return a | b;
    case BinaryFn::kBitXor: return a ^ b;
    case BinaryFn::kShiftLeft: return a << (b & 31);
    case BinaryFn::kShiftRight: return a >> (b & 31);
    default: return compare(fn, a, b) ? 1 : 0;
  }
}

}  // namespace

std::string_view name_of(UnaryFn fn) {
  static constexpr std::array kNames{
      "abs",      "neg",   "square",     "sign",      "floor",    "ceil", "round",
      "sqrt",     "rsqrt", "reciprocal", "exp",       "expm1",    "log",  "log1p",
      "softplus", "sin",   "cos",        "tan",       "asin",     "acos", "atan",
      "sinh",     "cosh",  "asinh",      "acosh",     "atanh",    "erf",  "erfc",
      "sigmoid",  "tanh",  "hardswish",  "gelu_tanh", "gelu_erf", "silu"};
  static_assert(kNames.size() == static_cast<size_t>(UnaryFn::kSilu) + 1);
  return kNames[static_cast<size_t>(fn)];
}

std::string_view name_of(BinaryFn fn) {
  static constexpr std::array kNames{
      "add",        "sub",       "mul",           "div",        "min",       "max",
      "pow",        "floor_div", "floor_mod",     "trunc_mod",  "atan2",     "less",
      "less_equal", "greater",   "greater_equal", "equal",      "not_equal", "bit_and",
      "bit_or",     "bit_xor",   "shift_left",    "shift_right"};
  static_assert(kNames.size() == static_cast<size_t>(BinaryFn::kShiftRight) + 1);
  return kNames[static_cast<size_t>(fn)];
}

float evaluate(UnaryFn fn, float x) { return static_cast<float>(evaluate_exactly(fn, x)); }

float evaluate(BinaryFn fn, float a, float b) {
  switch (fn) {
    case BinaryFn::kAdd: return a + b;
    case BinaryFn::kSub: return a - b;
    case BinaryFn::kMul: return a * b;
    case BinaryFn::kDiv: return a / b;
    // A NaN on either side comes through, so that a clamp cannot hide it.
    case BinaryFn::kMin: return a < b || std::isnan(a) ? a : b;
    case BinaryFn::kMax: return a > b || std::isnan(a) ? a : b;
    case BinaryFn::kPow: return std::pow(a, b);
    case BinaryFn::kFloorDiv: return std::floor(a / b);
    case BinaryFn::kFloorMod: return a - std::floor(a / b) * b;
    case BinaryFn::kTruncMod: return std::fmod(a, b);
    case BinaryFn::kAtan2: return std::atan2(a, b);
    default: return compare(fn, a, b) ? 1.0F : 0.0F;
  }
}

int32_t evaluate(UnaryFn fn, int32_t x) {
  const int64_t wide = x;
  switch (fn) {
    case UnaryFn::kAbs: return static_cast<int32_t>(std::abs(wide));
    case UnaryFn::kNeg: return static_cast<int32_t>(-wide);
    case UnaryFn::kSquare: return static_cast<int32_t>(wide * wide);
    case UnaryFn::kSign: return std::clamp(x, -1, 1);
    default: return truncate_to_int(evaluate(fn, static_cast<float>(x)));
  }
}

int32_t evaluate(BinaryFn fn, int32_t a, int32_t b) {
  return static_cast<int32_t>(evaluate_wide(fn, a, b));
}

int32_t truncate_to_int(float x) {
  if (std::isnan(x)) return 0;
  return static_cast<int32_t>(std::clamp<double>(x, INT32_MIN, INT32_MAX));
}

}  // namespace minnow
