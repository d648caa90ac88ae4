#pragma once

#include <string>
#include <vector>

#include "compile/program.h"

// The passes of compile(). A fusion keeps the graph's meaning, matches by dataflow alone, and adds
// to `notes` where it nearly matched.

namespace minnow {

/// A broadcast moves past the ops that would only repeat their work on it.
[[nodiscard]] Graph defer_broadcasts(const Graph& graph, std::vector<std::string>& notes);

/// MatMul, Softmax, MatMul becomes Attention, which needs no buffer of scores.
[[nodiscard]] Graph fuse_attention(const Graph& graph, std::vector<std::string>& notes);

/// A transposition moves past the ops that do not mind it, until it meets its inverse. This keeps
/// pictures channels-last from one convolution to the next.
[[nodiscard]] Graph defer_transposes(const Graph& graph, std::vector<std::string>& notes);

/// RMS and L2 norms spelled with a reduction become Norm ops, which take in constant gains.
[[nodiscard]] Graph fuse_norms(const Graph& graph, std::vector<std::string>& notes);

/// The tanh form of GELU, spelled with products and sums, becomes one Unary op.
[[nodiscard]] Graph fuse_gelu(const Graph& graph, std::vector<std::string>& notes);

/// A GatherNd that only repeats pixels becomes a Resize.
[[nodiscard]] Graph fuse_upsampling(const Graph& graph, std::vector<std::string>& notes);

/// A product of one-hot rows and a constant table becomes a Gather.
[[nodiscard]] Graph fuse_lookup(const Graph& graph, std::vector<std::string>& notes);

/// Rotations spelled with slices, a negation and products become Rope ops.
[[nodiscard]] Graph fuse_rope(const Graph& graph, std::vector<std::string>& notes);

/// The low-rank updates of a Linear become two small layers beside it. It must precede fusion.
[[nodiscard]] Graph spell_updates(const Graph& graph, std::vector<std::string>& notes);

/// A Linear takes in the gate or the residual sum after it, and those that share an input join.
[[nodiscard]] Graph fuse_linear(const Graph& graph, std::vector<std::string>& notes);

/// Runs of element-wise ops become Map ops.
[[nodiscard]] Graph fuse_elementwise(const Graph& graph, std::vector<std::string>& notes);

/// Fills in the program's steps, placements and slots from its graph.
void plan_memory(Program& program, int64_t max_buffer_bytes);

}  // namespace minnow
