#pragma once

#include <filesystem>

#include "base/thread_pool.h"
#include "convert/tally.h"
#include "graph/graph.h"

// The converter's check of its own result. A fault throws kInternal, naming the tensor.

namespace minnow::convert {

/// Each band of rows must be as near to the source's as its precision allows.
void verify_matrix(const Matrix& source, const Matrix& stored, ThreadPool& pool);

/// Reads the graph at `path` as a user's run would, and compares its matrices, biases and norms
/// with those of `source`. Returns it, with the same symbols.
Graph verify_graph(const Graph& source, const std::filesystem::path& path, ThreadPool& pool,
                   Tally& tally);

}  // namespace minnow::convert
