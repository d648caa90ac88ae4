#include <algorithm>
#include <numeric>
#include <optional>

#include "backends/gpu/steps/map_program.h"
#include "backends/gpu/steps/step.h"
#include "graph/elementwise.h"

namespace minnow::gpu {
namespace {

static_assert(kMapRegisters == op::Map::kMaxRegisters);

// The functions that the interpreter has, in the order of their codes from kAbs and from kAdd.
constexpr std::array kUnaryFns{
    UnaryFn::kAbs,      UnaryFn::kNeg,        UnaryFn::kSquare,    UnaryFn::kSign,
    UnaryFn::kFloor,    UnaryFn::kCeil,       UnaryFn::kRound,     UnaryFn::kSqrt,
    UnaryFn::kRsqrt,    UnaryFn::kReciprocal, UnaryFn::kExp,       UnaryFn::kLog,
    UnaryFn::kSoftplus, UnaryFn::kSin,        UnaryFn::kCos,       UnaryFn::kErf,
    UnaryFn::kSigmoid,  UnaryFn::kTanh,       UnaryFn::kHardSwish, UnaryFn::kGeluTanh,
    UnaryFn::kGeluErf,  UnaryFn::kSilu};
constexpr std::array kBinaryFns{BinaryFn::kAdd,          BinaryFn::kSub,       BinaryFn::kMul,
                                BinaryFn::kDiv,          BinaryFn::kMin,       BinaryFn::kMax,
                                BinaryFn::kPow,          BinaryFn::kFloorDiv,  BinaryFn::kFloorMod,
                                BinaryFn::kBitAnd,       BinaryFn::kBitOr,     BinaryFn::kBitXor,
                                BinaryFn::kLess,         BinaryFn::kLessEqual, BinaryFn::kGreater,
                                BinaryFn::kGreaterEqual, BinaryFn::kEqual,     BinaryFn::kNotEqual};
static_assert(kAbs + kUnaryFns.size() == kAdd && kAdd + kBinaryFns.size() == kCast);

template <typename Fns>
std::optional<int> code_among(const Fns& fns, typename Fns::value_type fn, int first_code) {
  const auto found = std::ranges::find(fns, fn);
  if (found == fns.end()) return {};
  return first_code + static_cast<int>(found - fns.begin());
}

std::optional<int> code_of(const op::Map::Instruction& instruction) {
  if (std::holds_alternative<op::Select>(instruction.op)) return kSelect;
  const bool on_integers = instruction.operand_type == DType::kI32;
  const int base = on_integers ? kOnIntegers : 0;
  if (const auto* unary = std::get_if<op::Unary>(&instruction.op)) {
    if (on_integers && !takes_integers(unary->fn)) return {};
    return code_among(kUnaryFns, unary->fn, base + kAbs);
  }
  if (const auto* binary = std::get_if<op::Binary>(&instruction.op)) {
    // These jump at whole quotients, and a GPU's division is not correctly rounded.
    const bool floors = binary->fn == BinaryFn::kFloorDiv || binary->fn == BinaryFn::kFloorMod;
    if (on_integers ? binary->fn == BinaryFn::kPow : floors) return {};
    return code_among(kBinaryFns, binary->fn, base + kAdd);
  }
  return base + kCast;
}

// A node as the interpreter runs it. Single constants travel in the table, and need no binding.
struct MapProgram {
  std::vector<size_t> tensors;  // Places among the node's inputs.
  std::vector<size_t> constants;
  std::vector<uint32_t> instructions;
};

std::vector<op::Map::Instruction> instructions_of(const Graph& graph, const Node& node) {
  if (const auto* map = node.as<op::Map>()) return map->instructions;
  const std::optional<ElementwiseOp> only = as_instruction(*node.op);
  if (!only) return {};
  std::vector<int> operands{0, 1, 2};
  operands.resize(node.inputs.size());
  return {{*only, graph.values[node.inputs.back()].type, operands}};
}

std::optional<MapProgram> translate(const Graph& graph, const Node& node) {
  const std::vector<op::Map::Instruction> instructions = instructions_of(graph, node);
  if (instructions.empty()) return {};
  MapProgram program;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const ValueId value = node.inputs[input];
    const bool is_single = graph.values[value].elements() == 1 && graph.constant_floats(value);
    (is_single ? program.constants : program.tensors).push_back(input);
  }
  if (program.tensors.size() > kInputs) return {};

  std::vector<size_t> order = program.tensors;
  order.insert(order.end(), program.constants.begin(), program.constants.end());
  const auto register_of = [&](size_t operand) {
    return operand < order.size() ? std::ranges::find(order, operand) - order.begin() : operand;
  };
  for (op::Map::Instruction instruction : instructions) {
    for (int& operand : instruction.operands) operand = static_cast<int>(register_of(operand));
    const std::optional<uint32_t> word = encode(instruction);
    if (!word) return {};
    program.instructions.push_back(*word);
  }
  return program;
}

void run_map(const MapProgram& program, const Call& call) {
  std::vector<MapOperand> operands;
  operands.reserve(program.tensors.size());
  for (const size_t input : program.tensors) {
    operands.push_back(
        {call.read(input), cpu::broadcast_strides(call.input(input), call.output())});
  }
  // Some are integers, whose bits a copy keeps.
  std::vector<float> constants(program.constants.size());
  for (size_t i = 0; i < constants.size(); ++i) {
    std::memcpy(&constants[i], call.input(program.constants[i]).data, sizeof(float));
  }
  launch_map(call.list, call.output().shape(), operands, constants, program.instructions,
             call.write());
}

}  // namespace

std::optional<uint32_t> encode(const op::Map::Instruction& instruction) {
  const std::optional<int> code = code_of(instruction);
  if (!code) return {};
  uint32_t word = *code;
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    word |= instruction.operands[i] << (8 * (i + 1));
  }
  return word;
}

void launch_map(LaunchList& list, std::span<const int64_t> shape,
                std::span<const MapOperand> operands, std::span<const float> constants,
                std::span<const uint32_t> instructions, const BufferPtr& out) {
  MapParameters parameters{
      .count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()),
      .tensors = std::ssize(operands),
      .constants = std::ssize(constants),
      .instructions = std::ssize(instructions)};
  std::array<cpu::Strides, kInputs> strides{};
  Bound buffers{.outputs = {out}};
  for (size_t i = 0; i < operands.size(); ++i) {
    buffers.inputs[i] = operands[i].buffer;
    strides[i] = operands[i].strides;
    parameters.starts[i] = operands[i].start;
  }
  parameters.layout_at = add_layout(list, shape, std::span(strides).first(operands.size()));
  std::vector<uint32_t>& table = list.table();
  parameters.program_at = std::ssize(table);
  for (const float& constant : constants)
    std::memcpy(&table.emplace_back(), &constant, sizeof constant);
  table.insert(table.end(), instructions.begin(), instructions.end());
  list.sweep({"map"}, parameters, buffers, std::ssize(instructions));
}

bool is_interpretable(const Graph& graph, const Node& node) {
  return translate(graph, node).has_value();
}

Step make_map_step(const StepSource& source) {
  std::optional<MapProgram> program = translate(source.graph, source.node);
  if (!program) return nullptr;
  return [program = std::move(*program)](const Call& call) { run_map(program, call); };
}

}  // namespace minnow::gpu
