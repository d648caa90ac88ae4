#include "convert/verify.h"

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "convert/quantiser.h"
#include "formats/mnn/model_file.h"
#include "load/mnn_bundle/port_names.h"

namespace minnow::convert {
namespace {

constexpr int64_t kCheckedRows = 128;
// Bounds on a band's root-mean-square error. Rounding to nearest leaves 0.29 of a step, and
// cancelling errors in the outputs leaves more in the weights. Zeros are off by the whole size.
constexpr double kMostSteps = 2;
constexpr double kMostOfSize = 0.95;
constexpr double kFloatRounding = 0x1p-8;  // Of the size: what 16-bit floats lose.
constexpr double kUnderflow = 1e-5;        // What half-precision scales lose.

Error mismatch(std::string_view name, std::string_view how) {
  return {ErrorCode::kInternal, "the converted tensor '{}' does not match its source: {}", name,
          how};
}

float sum_of_squares(std::span<const float> values) {
  float sum = 0;
  for (const float value : values) sum += value * value;
  return sum;
}

void verify_band(const Matrix& source, const Matrix& stored, int64_t first, int64_t end) {
  std::vector<float> wanted(source.columns);
  std::vector<float> found(source.columns);
  std::vector<float> scales(stored.is_quantised() ? stored.blocks_per_row() : 0);
  std::vector<float> offsets(scales.size());
  double size = 0;
  double error = 0;
  double steps = 0;
  for (int64_t row = first; row < end; ++row) {
    source.read_row(row, wanted);
    stored.read_row(row, found);
    std::ranges::transform(found, wanted, found.begin(), std::minus{});
    size += sum_of_squares(wanted);
    error += sum_of_squares(found);
    if (!stored.is_quantised()) continue;
    stored.read_scales(row, scales, offsets);
    steps += sum_of_squares(scales) * static_cast<double>(stored.quantisation.block);
  }
  release_rows(source, first, end - first);
  const auto rms = [&](double sum) {
    return std::sqrt(sum / static_cast<double>((end - first) * source.columns));
  };
  const double allowed =
      std::min(kMostSteps * rms(steps) + kFloatRounding * rms(size), kMostOfSize * rms(size));
  if (!(rms(error) <= allowed + kUnderflow)) {
    throw mismatch(source.name, fmt::format("rows {} to {} are off by {:.0f}% of their size", first,
                                            end - 1, 100 * rms(error) / rms(size)));
  }
}

// An absent bias equals one of zeros.
bool same_floats(const std::vector<float>& a, const std::vector<float>& b) {
  const auto is_zero = [](float x) { return x == 0; };
  return a == b || (std::ranges::all_of(a, is_zero) && std::ranges::all_of(b, is_zero));
}

template <typename T>
std::vector<const Node*> nodes_of(const Graph& graph) {
  std::vector<const Node*> found;
  for (const Node& node : graph.nodes) {
    if (node.as<T>() != nullptr) found.push_back(&node);
  }
  return found;
}

// Visits two lists in step.
template <typename T, typename Visit>
void compare_each(std::string_view what, const std::vector<const T*>& wanted,
                  const std::vector<const T*>& found, const Visit& visit) {
  if (wanted.size() != found.size()) {
    throw Error(ErrorCode::kInternal, "the converted graph has {} {}, but its source has {}",
                found.size(), what, wanted.size());
  }
  for (size_t i = 0; i < wanted.size(); ++i) visit(*wanted[i], *found[i]);
}

Graph read_back(const Graph& source, const std::filesystem::path& path) {
  const mnn::ModelFile file(path);
  GraphBuilder builder(Graph{.symbols = source.symbols});
  const auto bind = [&](const mnn::InputInfo& input) {
    const Value& value = source.values[source.inputs[source.find_input(input.name)].value];
    if (input.name == load::kMnnMask) {
      return builder.mask({nodes_of<op::Attention>(source)[0]->as<op::Attention>()->rule},
                          value.shape);
    }
    if (input.name == load::kMnnFirstKept) return builder.ints({0}, {1});
    return builder.input(input.name, value.type, value.shape);
  };
  const std::vector<ValueId> outputs = file.import_into(builder, bind, file.outputs());
  for (size_t i = 0; i < outputs.size(); ++i) builder.output(file.outputs()[i], outputs[i]);
  return builder.finish();
}

}  // namespace

void verify_matrix(const Matrix& source, const Matrix& stored, ThreadPool& pool) {
  if (stored.rows != source.rows || stored.columns != source.columns) {
    throw mismatch(source.name, fmt::format("it is {} x {}", stored.rows, stored.columns));
  }
  pool.run_ranges(source.rows, kCheckedRows, [&](int64_t first, int64_t end, int) {
    verify_band(source, stored, first, end);
  });
  source.release();
  stored.release();
}

Graph verify_graph(const Graph& source, const std::filesystem::path& path, ThreadPool& pool,
                   Tally& tally) {
  Graph stored = read_back(source, path);
  compare_each("matrices", projections_of(source), projections_of(stored),
               [&](const Projection& wanted, const Projection& found) {
                 verify_matrix(*wanted.weight, *found.weight, pool);
                 if (!same_floats(wanted.bias, found.bias)) {
                   throw mismatch(wanted.weight->name, "its bias differs");
                 }
                 tally.add(*wanted.weight);
               });
  compare_each("norms", nodes_of<op::Norm>(source), nodes_of<op::Norm>(stored),
               [](const Node& wanted, const Node& found) {
                 const op::Norm& a = *wanted.as<op::Norm>();
                 const op::Norm& b = *found.as<op::Norm>();
                 if (!same_floats(a.gain, b.gain) || !same_floats(a.bias, b.bias)) {
                   throw mismatch(wanted.name, "its gain or bias differs");
                 }
               });
  return stored;
}

}  // namespace minnow::convert
