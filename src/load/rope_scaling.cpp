#include "load/rope_scaling.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include "base/error.h"
#include "llm/decoder.h"

namespace minnow::load {
namespace {

// The length that Llama 3 was trained at before its frequencies were scaled.
constexpr int64_t kLlama3OriginalContext = 8192;
// A frequency with fewer turns than the first in the original context is divided by the factor;
// one with more than the second is left alone.
constexpr double kLowTurns = 1;
constexpr double kHighTurns = 4;
constexpr double kStoredError = 7e-7;  // Exporters round to six decimals.

/// A constant whose row r holds the cosines or sines of each frequency at the position r * step.
struct AngleTable {
  int node = 0;
  std::vector<float> values;
  int64_t rows = 0;
  int64_t step = 0;

  [[nodiscard]] bool holds_sines() const { return values[0] == 0; }
  [[nodiscard]] size_t columns() const { return values.size() / rows; }
  [[nodiscard]] float entry(int64_t position, double frequency) const {
    const double angle = static_cast<double>(position) * frequency;
    return static_cast<float>(holds_sines() ? std::sin(angle) : std::cos(angle));
  }
  /// Goes by the first frequency, which is 1.
  [[nodiscard]] bool has_step(int64_t positions) const {
    return std::abs(values[columns()] - entry(positions, 1)) <= kStoredError;
  }
};

/// The frequencies one or more times over: those in the constant `node`, or else behind `tables`.
struct Frequencies {
  int node = 0;
  std::vector<float> values;
  size_t period = 0;
  std::vector<AngleTable> tables;

  [[nodiscard]] bool are(const std::vector<float>& exact) const {
    return std::ranges::equal(values, exact,
                              [](float a, float b) { return std::abs(a - b) <= kStoredError; });
  }
};

double turns(double frequency) {
  return frequency * kLlama3OriginalContext / (2 * std::numbers::pi);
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
  for (int digits = 1; digits <= 8; ++digits) {
    const double unit = std::pow(10.0, std::floor(std::log10(estimate)) + 1 - digits);
    const double theta = std::round(estimate / unit) * unit;
    if (stored.are(expected(stored, theta, factor))) return theta;
  }
  return std::nullopt;
}

int constant_node(const Graph& decoder, ValueId value) {
  return decoder.values[decoder.underlying(value)].producer;
}

// The constants, starting at 1, among the operands of a product.
void add_factors(const Graph& decoder, const Node& product, std::vector<Frequencies>& found) {
  for (const ValueId operand : product.inputs) {
    std::optional<std::vector<float>> values = decoder.constant_floats(operand);
    if (!values || values->size() < 2 || values->front() != 1) continue;
    const size_t period = std::find(values->begin() + 1, values->end(), 1.0F) - values->begin();
    found.push_back({constant_node(decoder, operand), std::move(*values), period});
  }
}

void add_table(const Graph& decoder, ValueId data, std::vector<AngleTable>& tables) {
  std::optional<std::vector<float>> values = decoder.constant_floats(data);
  if (!values || decoder.values[data].rank() != 2) return;
  const int64_t rows = decoder.values[data].shape[0].constant();
  if (rows < 2 || values->empty()) return;
  tables.push_back({constant_node(decoder, data), std::move(*values), rows});
}

// Exporters after 3.6.1 look the angles up: by a position's remainder in a fine pair of tables,
// and by its quotient in a coarse pair.
std::optional<Frequencies> frequencies_behind(std::vector<AngleTable> tables) {
  constexpr size_t kRow = 2;  // The last whose angles are all below half a turn.
  const auto fine = [&](bool sines) {
    return std::ranges::find_if(tables, [&](const AngleTable& table) {
      return table.holds_sines() == sines && table.rows > int64_t{kRow} && table.has_step(1);
    });
  };
  const auto cosines = fine(false);
  const auto sines = fine(true);
  if (cosines == tables.end() || sines == tables.end()) return std::nullopt;
  const size_t count = sines->columns();
  for (AngleTable& table : tables) {
    table.step = table.has_step(1) ? 1 : sines->rows;
    if (table.columns() != count || !table.has_step(table.step)) return std::nullopt;
  }
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t at = kRow * count + i;
    values[i] = std::atan2(sines->values[at], cosines->values[at]) / kRow;
  }
  return Frequencies{.values = std::move(values), .period = count, .tables = std::move(tables)};
}

// Looks at the ops that depend on the positions alone.
std::vector<Frequencies> find_frequencies(const Graph& decoder) {
  const int positions = decoder.find_input(llm::kPositionsInput);
  const int embeddings = decoder.find_input(llm::kEmbeddingsInput);
  if (positions < 0 || embeddings < 0) return {};
  const std::vector<bool> positional = decoder.dependents({&decoder.inputs[positions].value, 1});
  const std::vector<bool> textual = decoder.dependents({&decoder.inputs[embeddings].value, 1});
  std::vector<Frequencies> found;
  std::vector<AngleTable> tables;
  for (const Node& node : decoder.nodes) {
    if (node.outputs.empty() || !positional[node.outputs[0]] || textual[node.outputs[0]]) continue;
    const auto* binary = node.as<op::Binary>();
    if (node.as<op::MatMul>() != nullptr || (binary != nullptr && binary->fn == BinaryFn::kMul)) {
      add_factors(decoder, node, found);
    } else if (node.as<op::Gather>() != nullptr) {
      add_table(decoder, node.inputs[0], tables);
    }
  }
  if (auto tabled = frequencies_behind(std::move(tables))) found.push_back(std::move(*tabled));
  return found;
}

void replace_frequencies(Graph& decoder, const Frequencies& stored, std::vector<float> wanted) {
  const auto replace = [&](int node, std::vector<float> values) {
    decoder.nodes[node].op =
        std::make_shared<const Op>(op::Constant{Storage::kF32, Bytes(std::move(values))});
  };
  for (const AngleTable& table : stored.tables) {
    std::vector<float> entries;
    entries.reserve(table.values.size());
    for (int64_t row = 0; row < table.rows; ++row) {
      for (const float frequency : wanted)
        entries.push_back(table.entry(row * table.step, frequency));
    }
    replace(table.node, std::move(entries));
  }
  if (stored.tables.empty()) replace(stored.node, std::move(wanted));
}

}  // namespace

float plain_frequency(double theta, size_t index, size_t period) {
  return 1 / std::pow(static_cast<float>(theta),
                      static_cast<float>(index % period) / static_cast<float>(period));
}

std::optional<double> plain_rope_base(const Graph& decoder) {
  std::optional<double> largest;
  for (const Frequencies& stored : find_frequencies(decoder)) {
    largest = std::max(largest, recover_theta(stored, 1));
  }
  return largest;
}

bool exchange_frequencies(Graph& decoder, FrequencyRule faulty, FrequencyRule right) {
  bool exchanged = false;
  for (const Frequencies& stored : find_frequencies(decoder)) {
    if (!stored.are(faulty(stored.values.size()))) continue;
    replace_frequencies(decoder, stored, right(stored.values.size()));
    exchanged = true;
  }
  return exchanged;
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
    replace_frequencies(decoder, stored, expected(stored, *theta, factor));
  }
}

}  // namespace minnow::load
