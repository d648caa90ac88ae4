#include <algorithm>

#include "backends/gpu/steps/map_program.h"
#include "backends/gpu/steps/products.h"
#include "backends/gpu/steps/step.h"

namespace minnow::gpu {
namespace {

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

// Scratch buffers. The results of each group of inner matrices follow these.
enum ExpertsScratch : uint8_t { kTilesScratch, kHiddenScratch, kResultsScratch };

struct ExpertsStep {
  const op::Experts& mixture;
  Precision precision;
  Activation activation;
  std::vector<std::shared_ptr<const Weights>> groups;  // As weight_groups() gives them.

  void operator()(const Call& call) const {
    LaunchList& list = call.list;
    const int64_t experts = std::ssize(mixture.experts);
    const int64_t routes = call.input(2).elements;
    const int64_t choices = call.input(2).last_extent();
    const int64_t width = call.output().last_extent();
    int tile_rows = routes >= kLeastRoutesToSort * experts ? kMostGemvRows : 1;
    for (const auto& weights : groups) {
      tile_rows = gemv_tile_rows(list.device(), kind_of(*weights), kInputRouted, tile_rows);
    }
    RouteParameters routing{experts, routes, experts, choices, width, tile_rows};
    BufferPtr tiles = call.read(2);
    int64_t tile_count = routes;
    if (tile_rows > 1) {
      tile_count = routes / tile_rows + experts;
      tiles = list.scratch(tile_count * (tile_rows + 1) * sizeof(int32_t), kTilesScratch);
      list.sweep({"route"}, routing, {{call.read(2)}, {tiles}}, routes);
    }

    const auto multiply = [&](const Weights& weights, const BufferPtr& in, int64_t routes_per_row,
                              size_t scratch) {
      const int64_t expert_columns = weights.order().together;
      BufferPtr out = list.scratch(routes * expert_columns * sizeof(float), scratch);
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
    std::vector<MapOperand> inner;  // The results of each part, which lie side by side in a group.
    for (size_t i = 0; i + 1 < groups.size(); ++i) {
      const Weights& weights = *groups[i];
      const BufferPtr results = multiply(weights, call.read(), choices, kResultsScratch + i);
      int64_t start = 0;
      for (const Projection* part : weights.parts().first(weights.parts().size() / experts)) {
        inner.push_back({results, {weights.order().together, 1}, start});
        start += part->weight->rows;
      }
    }
    const BufferPtr outer =
        multiply(*groups.back(), activate(list, inner, routes), 1, kResultsScratch);
    routing.count = call.output().elements;
    list.sweep({"mix_routes"}, routing, {{outer, call.read(1), call.read(2)}, {call.write()}},
               choices);
  }

  [[nodiscard]] ProductKind kind_of(const Weights& weights) const {
    return {weights.packing(), weights.parts()[0]->weight->columns, precision};
  }

  [[nodiscard]] BufferPtr activate(LaunchList& list, std::span<const MapOperand> inner,
                                   int64_t routes) const {
    const std::array shape{routes, mixture.experts[0].outer.weight->columns};
    BufferPtr out = list.scratch(shape[0] * shape[1] * sizeof(float), kHiddenScratch);
    std::vector<MapOperand> operands;
    operands.reserve(activation.columns.size());
    for (const term::Columns& columns : activation.columns) {
      MapOperand& operand = operands.emplace_back(inner[columns.part]);
      operand.strides[1] = columns.step;
      operand.start += columns.start;
    }
    launch_map(list, shape, operands, activation.numbers, activation.instructions, out);
    return out;
  }
};

// Each product needs one packing, and a binding for an expert's columns among their panels.
bool can_run(const Device& device, const op::Experts& mixture) {
  const Expert& first = mixture.experts[0];
  const auto packs_alike = [](const Projection& a, const Projection& b) {
    return Packing(*a.weight) == Packing(*b.weight);
  };
  const auto packs_as_first = [&](const Expert& expert) {
    return packs_alike(expert.outer, first.outer) &&
           std::ranges::equal(expert.inner, first.inner, packs_alike);
  };
  const auto fits = [&](const WeightGroup& group) {
    return Weights(group.parts, group.order, device).chunks()[0].bytes <= device.max_buffer_bytes();
  };
  return std::ranges::all_of(mixture.experts, packs_as_first) &&
         std::ranges::all_of(weight_groups(mixture), fits) &&
         translate_activation(mixture.activation);
}

}  // namespace

bool takes_experts(const Device& device, const Graph& graph) {
  int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    const auto* mixture = node.as<op::Experts>();
    if (mixture != nullptr && !can_run(device, *mixture)) return false;
    bytes += packed_bytes(device, node);
  }
  // The rest is for the state, and where memory is shared, for the system.
  const int64_t percent = device.shares_memory() ? 50 : 85;
  return bytes <= device.info().memory_bytes / 100 * percent;
}

Step make_experts_step(const StepSource& source) {
  const auto* mixture = source.node.as<op::Experts>();
  if (mixture == nullptr) return nullptr;
  ExpertsStep step{*mixture, source.options.precision, *translate_activation(mixture->activation)};
  for (WeightGroup& group : weight_groups(*mixture)) {
    step.groups.push_back(source.weights.add(std::move(group)));
  }
  return step;
}

}  // namespace minnow::gpu
