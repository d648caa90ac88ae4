#include "diffusion/side_branches.h"

#include <set>

#include "base/error.h"
#include "diffusion/layer_names.h"

namespace minnow::diffusion {
namespace {

Error misfit(const Adapter& adapter, const LowRankUpdate& update, std::string_view reason) {
  return {ErrorCode::kInvalidArgument,
          "{}: the tensor '{:.200}' {}; the adapter may be for another model", adapter.name,
          update.tensor, reason};
}

}  // namespace

SideBranches::SideBranches(const Bundle& bundle, std::span<const AppliedAdapter> adapters) {
  if (adapters.empty()) return;
  const auto layers = name_layers(bundle);
  // Layers that the file stores as one could not be told apart in another import.
  std::map<MatrixKey, std::set<std::string>> names;
  std::multimap<std::string, std::pair<MatrixKey, const Matrix*>> keyed;
  for (const auto& [name, matrix] : layers) {
    const MatrixKey key = key_of(*matrix);
    if (names[key].insert(name).second) keyed.emplace(name, std::pair(key, matrix.get()));
  }
  for (const auto& [adapter, strength] : adapters) {
    for (LowRankUpdate update : adapter->updates) {
      update.scale *= strength;
      const auto [first, end] = keyed.equal_range(update.layer);
      if (first == end) throw misfit(*adapter, update, "finds no layer in the transformer");
      for (auto layer = first; layer != end; ++layer) {
        const auto& [key, matrix] = layer->second;
        if (names[key].size() > 1) throw misfit(*adapter, update, "is for a shared matrix");
        if (update.down->columns != matrix->columns || update.up->rows != matrix->rows) {
          throw misfit(
              *adapter, update,
              fmt::format("is for a matrix of {} x {}, but the layer's is {} x {}", update.up->rows,
                          update.down->columns, matrix->rows, matrix->columns));
        }
        if (update.scale != 0) updates_[key].push_back({update.down, update.up, update.scale});
      }
    }
  }
}

Graph SideBranches::added_to(Graph graph) const {
  if (updates_.empty()) return graph;
  for (Node& node : graph.nodes) {
    if (node.as<op::Linear>() == nullptr) continue;
    op::Linear linear = *node.as<op::Linear>();
    for (Projection& part : linear.parts) {
      const auto found = updates_.find(key_of(*part.weight));
      if (found != updates_.end()) part.updates = found->second;
    }
    node.op = std::make_shared<const Op>(std::move(linear));
  }
  return graph;
}

}  // namespace minnow::diffusion
