#pragma once

#include <optional>

#include "graph/ops.h"

namespace minnow {

using ElementwiseOp = decltype(op::Map::Instruction::op);

/// The op, if it is one that a Map can hold.
[[nodiscard]] inline std::optional<ElementwiseOp> as_instruction(const Op& op) {
  if (const auto* unary = std::get_if<op::Unary>(&op)) return *unary;
  if (const auto* binary = std::get_if<op::Binary>(&op)) return *binary;
  if (std::holds_alternative<op::Select>(op)) return op::Select{};
  if (std::holds_alternative<op::Cast>(op)) return op::Cast{};
  return std::nullopt;
}

}  // namespace minnow
