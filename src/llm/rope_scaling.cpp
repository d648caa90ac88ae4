#include "llm/rope_scaling.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include "base/error.h"
#include "llm/decoder.h"

namespace minnow::llm {
namespace {

// A frequency with fewer turns than the first in the original context is divided by the factor;
// one with more than the second is left alone.
constexpr double kLowTurns = 1;
constexpr double kHighTurns = 4;
constexpr double kStoredError = 7e-7;  // Exporters round to six decimals.

/// A constant that holds the frequencies one or more times over.
struct Frequencies {
  int node = 0;
  std::vector<float> values;
  size_t period = 0;
};

double turns(double frequency) {
  return frequency * kLlama3OriginalContext / (2 * std::numbers::pi);
}

// In single precision, as transformers does it.
float plain_frequency(double theta, size_t index, size_t period) {
  return 1 / std::pow(static_cast<float>(theta),
                      static_cast<float>(index % period) / static_cast<float>(period));
}

float scaled_frequency(float plain, double factor) {
  const double kept = std::clamp((turns(plain) - kLowTurns) / (kHighTurns - kLowTurns), 0.0, 1.0);
  return static_cast<float>(plain * (kept + (1 - kept) / factor));
}

std::vector<float> expected(const Frequencies& stored, double theta, double factor) {
  std::vector<float> values(stored.values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = scaled_frequency(plain_frequency(theta, i, stored.period), factor);
  }
  return values;
}

// Least squares over the frequencies that scaling leaves alone, each weighted by its precision.
double estimate_theta(const Frequencies& stored) {
  double numerator = 0;
  double denominator = 0;
  for (size_t i = 1; i < stored.period && turns(stored.values[i]) > kHighTurns; ++i) {
    const double value = stored.values[i];
    const double exponent = static_cast<double>(i) / static_cast<double>(stored.period);
    numerator -= value * value * exponent * std::log(value);
    denominator += value * value * exponent * exponent;
  }
  return denominator > 0 ? std::exp(numerator / denominator) : 1;
}

// The roundest theta that gives the stored values when they are scaled by `factor`.
std::optional<double> recover_theta(const Frequencies& stored, double factor) {
  const double estimate = estimate_theta(stored);
  if (!(estimate > 1 && estimate < 1e12)) return std::nullopt;
  const auto close = [](float a, float b) { return std::abs(a - b) <= kStoredError; };
  for (int digits = 1; digits <= 8; ++digits) {
    const double unit = std::pow(10.0, std::floor(std::log10(estimate)) + 1 - digits);
    const double theta = std::round(estimate / unit) * unit;
    if (std::ranges::equal(stored.values, expected(stored, theta, factor), close)) return theta;
  }
  return std::nullopt;
}

// The constants, starting at 1, that multiply what is computed from the positions alone.
std::vector<Frequencies> find_frequencies(const Graph& decoder) {
  const int positions = decoder.find_input(kPositionsInput);
  const int embeddings = decoder.find_input(kEmbeddingsInput);
  if (positions < 0 || embeddings < 0) return {};
  const std::vector<bool> positional = decoder.dependents({&decoder.inputs[positions].value, 1});
  const std::vector<bool> textual = decoder.dependents({&decoder.inputs[embeddings].value, 1});
  std::vector<Frequencies> found;
  for (const Node& node : decoder.nodes) {
    const auto* binary = node.as<op::Binary>();
    const bool product =
        node.as<op::MatMul>() != nullptr || (binary != nullptr && binary->fn == BinaryFn::kMul);
    if (!product || !positional[node.outputs[0]] || textual[node.outputs[0]]) continue;
    for (const ValueId operand : node.inputs) {
      std::optional<std::vector<float>> values = decoder.constant_floats(operand);
      if (!values || values->size() < 2 || values->front() != 1) continue;
      const size_t period = std::find(values->begin() + 1, values->end(), 1.0F) - values->begin();
      found.push_back(
          {decoder.values[decoder.underlying(operand)].producer, std::move(*values), period});
    }
  }
  return found;
}

}  // namespace

bool has_plain_frequencies(const Graph& decoder) {
  return std::ranges::any_of(find_frequencies(decoder), [](const Frequencies& stored) {
    return recover_theta(stored, 1).has_value();
  });
}

void apply_llama3_scaling(Graph& decoder, double factor) {
  const std::vector<Frequencies> found = find_frequencies(decoder);
  if (found.empty()) {
    throw Error(ErrorCode::kInvalidArgument,
                "cannot scale RoPE: the graph has no table of frequencies");
  }
  for (const Frequencies& stored : found) {
    std::optional<double> theta = recover_theta(stored, 1);
    if (!theta) theta = recover_theta(stored, factor);
    if (!theta) {
      throw Error(ErrorCode::kInvalidArgument,
                  "cannot scale RoPE: the graph's frequencies are already scaled in another way");
    }
    decoder.nodes[stored.node].op = std::make_shared<const Op>(
        op::Constant{Storage::kF32, Bytes(expected(stored, *theta, factor))});
  }
}

}  // namespace minnow::llm
