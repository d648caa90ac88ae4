#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "graph/graph.h"

namespace minnow::mnn {

struct WriteOptions {
  /// Gives what to store for the matrix of a Linear or Conv2d op, such as a quantised copy. It is
  /// called for one matrix at a time, in the order of the nodes, and its result is dropped once
  /// written. Unset, matrices are stored as they are.
  std::function<Matrix(const Node& node, const Matrix& weight)> encode;
  /// Whether unquantised matrices are stored as halves rather than as 32-bit floats.
  bool half_weights = false;
  /// Writes no weight file: matrices go into the graph's own, as 32-bit floats, up to 2 GB.
  bool self_contained = false;
  /// MNN takes masks from its host, where a Graph has rules. This names the graph's input that goes
  /// to each Attention op with no mask of its own; the host must fill it to match the rule. Other
  /// attention is spelt out with MatMul and Softmax, and can have neither a rule nor a cache.
  std::string attention_mask;
};

/// Where a matrix lies in the weight file, in bytes.
struct StoredMatrix {
  int64_t data_offset = 0;  // Of the first weight.
  int64_t scales_offset = 0;
  int64_t scales_size = 0;
};

/// Writes an unfused graph to `path`, and its weights to that path plus ".weight", using only what
/// MNN 3.4 has. Returns the places of the matrices by name, which their ops are given too.
///
/// An op with no spelling here throws kUnsupported. If several extents of a reshape vary, each must
/// be one that an earlier tensor has. A slice may start at a number or at a symbol read from a
/// one-element tensor, and must have a fixed length or run to the end. A quantised matrix must have
/// `zero` = 2^(bits - 1) and no level table.
std::map<std::string, StoredMatrix> write_graph(const Graph& graph,
                                                const std::filesystem::path& path,
                                                const WriteOptions& options = {});

}  // namespace minnow::mnn
