#pragma once

#include <string>
#include <vector>

#include "compile/program.h"

// The passes of compile(). A fusion keeps the graph's meaning, matches by dataflow alone, and adds
// to `notes` where it nearly matched.

namespace minnow {

/// Rotations spelled with slices, a negation and products become Rope ops.
[[nodiscard]] Graph fuse_rope(const Graph& graph, std::vector<std::string>& notes);

/// A Linear takes in the gate or the residual sum after it, and those that share an input join.
[[nodiscard]] Graph fuse_linear(const Graph& graph, std::vector<std::string>& notes);

/// Runs of element-wise ops become Map ops.
[[nodiscard]] Graph fuse_elementwise(const Graph& graph, std::vector<std::string>& notes);

/// Fills in the program's steps, placements and slots from its graph.
void plan_memory(Program& program, int64_t max_buffer_bytes);

}  // namespace minnow
