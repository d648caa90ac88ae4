#include "backends/cpu/tensor_table.h"

#include <algorithm>

#include "base/checked.h"

namespace minnow::cpu {

TensorTable::TensorTable(const Program& program, std::span<const AlignedBuffer> constants)
    : program_(program),
      constants_(constants),
      tensors_(program.graph.values.size()),
      symbols_(program.graph.symbols.size()),
      stage_of_symbol_(symbols_.size()),
      stages_(1),
      offsets_(program.slots.size()),
      dynamic_(program.dynamic_buffers) {
  assign_stages();
}

void TensorTable::assign_stages() {
  const Graph& graph = program_.graph;
  std::vector<SymbolId> read_so_far;
  const auto stage_of = [&](const Dim& dim) {
    const auto latest = std::find_if(read_so_far.rbegin(), read_so_far.rend(),
                                     [&](SymbolId id) { return dim.depends_on(id); });
    return latest == read_so_far.rend() ? 0 : stage_of_symbol_[*latest];
  };
  std::vector<int> stage_of_value(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const Requirement& requirement : node.requirements) {
      const int stage = std::max(stage_of(requirement.left), stage_of(requirement.right));
      stages_[stage].requirements.emplace_back(&node, &requirement);
    }
    for (const ValueId output : node.outputs) {
      int& stage = stage_of_value[output];
      stage = stage_of_value[graph.underlying(output)];
      for (const Dim& extent : graph.values[output].shape)
        stage = std::max(stage, stage_of(extent));
      stages_[stage].values.push_back(output);
      if (program_.placements[output].kind == Placement::Kind::kInput)
        from_caller_.push_back(output);
    }
    if (const auto* read = node.as<op::ReadSymbols>()) {
      for (const SymbolId id : read->symbols) {
        stage_of_symbol_[id] = static_cast<int>(stages_.size());
        read_so_far.push_back(id);
      }
      stages_.emplace_back();
    }
  }
}

void TensorTable::measure(const Stage& stage) {
  const Graph& graph = program_.graph;
  for (const auto& [node, requirement] : stage.requirements) {
    const int64_t left = requirement->left.evaluate(symbols_);
    const int64_t right = requirement->right.evaluate(symbols_);
    if (left != right) {
      throw Error(ErrorCode::kBadModel, "{}: {} is {} but should be {}", node->name,
                  requirement->what, left, right);
    }
  }
  for (const ValueId value : stage.values) {
    const Shape& shape = graph.values[value].shape;
    Tensor& tensor = tensors_[value];
    tensor.rank = static_cast<int>(shape.size());
    tensor.elements = 1;
    for (int axis = 0; axis < tensor.rank; ++axis) {
      const int64_t extent = shape[axis].evaluate(symbols_);
      if (extent < 0) {
        throw Error(ErrorCode::kBadModel, "{}: axis {} would have {} elements",
                    graph.producer(value).name, axis, extent);
      }
      tensor.extents[axis] = extent;
      tensor.elements = checked_mul(tensor.elements, extent);
    }
  }
}

void TensorTable::locate(ValueId value) {
  const auto [kind, index] = program_.placements[value];
  Tensor& tensor = tensors_[value];
  if (kind == Placement::Kind::kConstant) {
    tensor.data = constants_[index].data();
  } else if (kind == Placement::Kind::kArena) {
    tensor.data = arena_.data() + offsets_[index];
  } else if (kind == Placement::Kind::kDynamic) {
    dynamic_[index].ensure(checked_mul(tensor.elements, sizeof(float)));
    tensor.data = dynamic_[index].data();
  }
}

void TensorTable::bind(const Pass& pass) {
  MINNOW_ASSERT(pass.inputs.size() == program_.graph.inputs.size());
  for (size_t id = 0; id < symbols_.size(); ++id) {
    if (stage_of_symbol_[id] != 0) continue;
    MINNOW_ASSERT(id < pass.symbols.size());
    if (std::exchange(symbols_[id], pass.symbols[id]) != pass.symbols[id]) sized_ = false;
  }
  if (!sized_) {
    measure(stages_[0]);
    arena_.ensure(program_.lay_out(symbols_, offsets_));
    for (const ValueId value : stages_[0].values) locate(value);
    sized_ = true;
  }
  for (const ValueId value : from_caller_) {
    // No step writes to an input.
    tensors_[value].data = const_cast<void*>(pass.inputs[program_.placements[value].index]);
  }
}

void TensorTable::read_symbols(int node) {
  const Node& reader = program_.graph.nodes[node];
  const std::vector<SymbolId>& ids = reader.as<op::ReadSymbols>()->symbols;
  if (ids.empty()) return;
  for (size_t i = 0; i < ids.size(); ++i) {
    symbols_[ids[i]] = tensors_[reader.inputs[0]].as<int32_t>()[i];
  }
  const Stage& stage = stages_[stage_of_symbol_[ids[0]]];
  measure(stage);
  for (const ValueId value : stage.values) locate(value);
}

}  // namespace minnow::cpu
