#include <algorithm>
#include <bit>

#include "base/error.h"
#include "formats/mnn/container.h"
#include "formats/mnn/model_file.h"
#include "formats/mnn/op_list.h"

namespace minnow::mnn {
namespace {

using schema::OpType;

// Bit i stands for the file's input i.
using InputSet = uint64_t;
constexpr size_t kMaxInputs = 64;

// The inputs that have been seen to reach each kind of operand.
struct Reach {
  InputSet mask = 0;
  InputSet rotation = 0;
  InputSet slice_start = 0;
  InputSet joined_first = 0;
  InputSet joined_second = 0;
};

bool is_sine_or_cosine(const schema::Op& op) {
  const schema::Unary* unary = op.parameters_as_Unary();
  return unary != nullptr &&
         (unary->kind() == schema::UnaryKind::Cos || unary->kind() == schema::UnaryKind::Sin);
}

void note_operands(const schema::Op& op, std::span<const InputSet> operands, InputSet floats,
                   Reach& reach) {
  const auto at = [&](size_t index) { return index < operands.size() ? operands[index] : 0; };
  switch (op.type()) {
    case OpType::Attention: reach.mask |= at(3); break;
    case OpType::RoPE: reach.rotation |= at(2) | at(3); break;
    case OpType::UnaryOp: reach.rotation |= is_sine_or_cosine(op) ? at(0) : 0; break;
    case OpType::StridedSlice:
    case OpType::SliceTf: reach.slice_start |= at(1); break;
    case OpType::Concat: {
      const InputSet first = at(0) & floats;
      const InputSet second = at(1) & floats;
      if (reach.joined_first == 0 && operands.size() == 2 && first != second &&
          std::has_single_bit(first) && std::has_single_bit(second)) {
        reach.joined_first = first;
        reach.joined_second = second;
      }
      break;
    }
    default: break;
  }
}

// How many of the op's first operands give their elements to its result. The others give only
// extents or positions.
size_t carried_operands(OpType type) {
  switch (type) {
    case OpType::Shape:
    case OpType::Rank:
    case OpType::Size: return 0;
    case OpType::Reshape:
    case OpType::StridedSlice:
    case OpType::SliceTf: return 1;
    default: return SIZE_MAX;
  }
}

Reach trace(const OpList& graph, InputSet floats) {
  Reach reach;
  std::vector<InputSet> sources(graph.tensor_count());
  int inputs_seen = 0;
  for (const schema::Op* op : graph.ops()) {
    std::vector<InputSet> operands;
    for (const int tensor : copy_of(op->inputs())) {
      operands.push_back(graph.has_tensor(tensor) ? sources[tensor] : 0);
    }
    note_operands(*op, operands, floats, reach);
    operands.resize(std::min(operands.size(), carried_operands(op->type())));
    InputSet result = op->type() == OpType::Input ? InputSet{1} << inputs_seen++ : 0;
    for (const InputSet operand : operands) result |= operand;
    for (const int tensor : copy_of(op->outputs())) {
      if (graph.has_tensor(tensor)) sources[tensor] = result;
    }
  }
  return reach;
}

}  // namespace

std::vector<InputUse> ModelFile::input_uses() const {
  if (inputs_.size() > kMaxInputs) {
    throw Error(ErrorCode::kUnsupported, "{}: it has {} inputs, and the limit is {}",
                path().string(), inputs_.size(), kMaxInputs);
  }
  InputSet floats = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].type == DType::kF32) floats |= InputSet{1} << i;
  }
  const Reach reach = trace(OpList(container_->net()), floats);
  std::vector<InputUse> uses;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const auto in = [&](InputSet set) { return (set >> i & 1) != 0; };
    const int joined = in(reach.joined_first) ? 0 : in(reach.joined_second) ? 1 : -1;
    uses.push_back({in(reach.mask), in(reach.rotation), in(reach.slice_start), joined});
  }
  return uses;
}

}  // namespace minnow::mnn
