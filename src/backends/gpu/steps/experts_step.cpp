#include <algorithm>

#include "backends/gpu/steps/map_program.h"
#include "backends/gpu/steps/products.h"
#include "backends/gpu/steps/step.h"

namespace minnow::gpu {
namespace {

// The results of an expert's inner matrices lie side by side.
int64_t inner_columns(const op::Experts& mixture, size_t parts = SIZE_MAX) {
  const std::vector<Projection>& inner = mixture.experts[0].inner;
  int64_t columns = 0;
  for (size_t i = 0; i < std::min(parts, inner.size()); ++i) columns += inner[i].weight->rows;
  return columns;
}

// The formula as a Map of the inner results and of its numbers.
struct Activation {
  std::vector<term::Columns> columns;
  std::vector<float> numbers;
  std::vector<uint32_t> instructions;
};

std::optional<Activation> translate_activation(std::span<const Term> terms) {
  Activation made;
  std::vector<int> registers(terms.size());
  int next = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    if (const auto* columns = std::get_if<term::Columns>(&terms[i])) {
      made.columns.push_back(*columns);
      registers[i] = next++;
    }
  }
  for (size_t i = 0; i < terms.size(); ++i) {
    if (const auto* number = std::get_if<term::Number>(&terms[i])) {
      made.numbers.push_back(number->value);
      registers[i] = next++;
    }
  }
  for (size_t i = 0; i < terms.size(); ++i) {
    std::optional<uint32_t> word;
    if (const auto* unary = std::get_if<term::Unary>(&terms[i])) {
      word = encode({op::Unary{unary->fn}, DType::kF32, {registers[unary->operand]}});
    } else if (const auto* binary = std::get_if<term::Binary>(&terms[i])) {
      word = encode({op::Binary{binary->fn},
                     DType::kF32,
                     {registers[binary->left], registers[binary->right]}});
    } else if (i + 1 < terms.size()) {
      continue;
    }
    if (!word) return {};
    made.instructions.push_back(*word);
    registers[i] = next++;
  }
  if (made.columns.size() > kInputs || next > kMapRegisters) return {};
  return made;
}

// With fewer routes than this to an expert, few would share their weights.
constexpr int64_t kLeastRoutesToSort = 2;

struct ExpertsStep {
  const op::Experts& mixture;
  Precision precision;
  Activation activation;
  std::shared_ptr<const Weights> inner;
  std::shared_ptr<const Weights> outer;

  void operator()(const Call& call) const {
    LaunchList& list = call.list;
    const int64_t experts = std::ssize(mixture.experts);
    const int64_t routes = call.input(2).elements;
    const int64_t choices = call.input(2).last_extent();
    const int64_t width = call.output().last_extent();
    const int64_t columns = inner_columns(mixture);
    int tile_rows = routes >= kLeastRoutesToSort * experts ? kMostGemvRows : 1;
    for (const Weights* weights : {inner.get(), outer.get()}) {
      tile_rows = gemv_tile_rows(list.device(), kind_of(*weights), kInputRouted, tile_rows);
    }
    RouteParameters routing{experts, routes, experts, choices, width, tile_rows};
    BufferPtr tiles = call.read(2);
    int64_t tile_count = routes;
    if (tile_rows > 1) {
      tile_count = routes / tile_rows + experts;
      tiles = list.scratch(tile_count * (tile_rows + 1) * sizeof(int32_t), 2);
      list.sweep({"route"}, routing, {{call.read(2)}, {tiles}});
    }

    const auto multiply = [&](const Weights& weights, const BufferPtr& in, int64_t routes_per_row,
                              int64_t expert_columns) {
      BufferPtr out = list.scratch(routes * expert_columns * sizeof(float));
      for (const Weights::Chunk& chunk : weights.chunks()) {
        GemvParameters parameters{.layer = chunk.parameters,
                                  .expert_columns = expert_columns,
                                  .routes_per_row = routes_per_row};
        parameters.layer.rows = tile_count * tile_rows;
        launch_gemv(
            list, kind_of(weights), kInputRouted, tile_rows, parameters,
            {{in, weights.on_device(chunk, list), nullptr, nullptr, nullptr, tiles}, {out}});
        list.submit_if_large();
      }
      return out;
    };
    const BufferPtr hidden =
        activate(list, multiply(*inner, call.read(), choices, columns), routes);
    routing.count = call.output().elements;
    list.sweep({"mix_routes"}, routing,
               {{multiply(*outer, hidden, 1, width), call.read(1), call.read(2)}, {call.write()}});
  }

  [[nodiscard]] ProductKind kind_of(const Weights& weights) const {
    return {weights.packing(), weights.parts()[0]->weight->columns, precision};
  }

  [[nodiscard]] BufferPtr activate(LaunchList& list, const BufferPtr& in, int64_t routes) const {
    const std::array shape{routes, mixture.experts[0].outer.weight->columns};
    BufferPtr out = list.scratch(shape[0] * shape[1] * sizeof(float), 1);
    std::vector<MapOperand> operands;
    operands.reserve(activation.columns.size());
    for (const term::Columns& columns : activation.columns) {
      operands.push_back({in,
                          {inner_columns(mixture), columns.step},
                          inner_columns(mixture, columns.part) + columns.start});
    }
    launch_map(list, shape, operands, activation.numbers, activation.instructions, out);
    return out;
  }
};

int64_t packed_bytes_of(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    if (const auto* mixture = node.as<op::Experts>()) {
      for (const Matrix* matrix : expert_matrices(*mixture)) bytes += packed_bytes(*matrix);
    } else if (const auto* linear = node.as<op::Linear>()) {
      for (const Projection& part : linear->parts) bytes += packed_bytes(*part.weight);
    }
  }
  return bytes;
}

// Each product needs one packing, and a binding for an expert's columns among their panels.
bool can_run(const Device& device, const op::Experts& mixture) {
  const Expert& first = mixture.experts[0];
  const auto packs_as_first = [&](const Expert& expert) {
    return Packing(*expert.outer.weight) == Packing(*first.outer.weight) &&
           std::ranges::all_of(expert.inner, [&](const Projection& part) {
             return Packing(*part.weight) == Packing(*first.inner[0].weight);
           });
  };
  int64_t bytes = packed_bytes(*first.outer.weight);
  for (const Projection& part : first.inner) bytes += packed_bytes(*part.weight);
  return bytes <= device.max_buffer_bytes() &&
         std::ranges::all_of(mixture.experts, packs_as_first) &&
         translate_activation(mixture.activation);
}

}  // namespace

bool takes_experts(const Device& device, const Graph& graph) {
  // The rest is for the state, and where memory is shared, for the system.
  const int64_t percent = device.info().kind == DeviceKind::kDiscrete ? 85 : 50;
  return packed_bytes_of(graph) <= device.info().memory_bytes / 100 * percent &&
         std::ranges::all_of(graph.nodes, [&](const Node& node) {
           return node.as<op::Experts>() == nullptr || can_run(device, *node.as<op::Experts>());
         });
}

Step make_experts_step(const StepSource& source) {
  const auto* mixture = source.node.as<op::Experts>();
  if (mixture == nullptr) return nullptr;
  std::vector<const Projection*> inner;
  std::vector<const Projection*> outer;
  for (const Expert& expert : mixture->experts) {
    for (const Projection& part : expert.inner) inner.push_back(&part);
    outer.push_back(&expert.outer);
  }
  const int64_t width = outer[0]->weight->rows;
  return ExpertsStep{*mixture, source.options.precision, *translate_activation(mixture->activation),
                     source.weights.add(std::move(inner), {.together = inner_columns(*mixture)}),
                     source.weights.add(std::move(outer), {.together = width})};
}

}  // namespace minnow::gpu
