#pragma once

#include <filesystem>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "graph/graph.h"

// The converter's check of its own result. A fault throws kInternal, naming the tensor.

namespace minnow::convert {

/// Each band of rows must be as near to the source's as its precision allows.
void verify_matrix(const Matrix& source, const Matrix& stored, ThreadPool& pool);

/// Reads the graph at `path` as a user's run would, and compares its matrices, biases and norms
/// with those of `source`. `on_checked` is called after each matrix.
void verify_graph(const Graph& source, const std::filesystem::path& path, ThreadPool& pool,
                  FunctionRef<void(const Matrix&)> on_checked);

}  // namespace minnow::convert
