#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "graph/graph.h"
#include "runtime/backend.h"

namespace minnow::convert {

/// One pass of a graph, run a few nodes at a time as its values are asked for. Only the values that
/// later nodes need are held, and only the current nodes' weights are resident, so it suits a model
/// larger than memory. The graph's one symbol counts rows.
class StagedRun {
 public:
  /// `inputs` are as Graph::inputs. Each of `sequences` is a count of rows with a state of its own.
  StagedRun(Graph graph, std::vector<Bytes> inputs, std::vector<int64_t> sequences,
            std::shared_ptr<Backend> backend, const CancelToken* cancel);

  [[nodiscard]] const Graph& graph() const { return graph_; }

  /// Runs as far as `value`, which must be an output or have a reader that has not run yet. The
  /// result is valid until the next call.
  [[nodiscard]] std::span<const float> floats(ValueId value);

  /// The index of the node, yet to run, that has a matrix of this name.
  [[nodiscard]] int find_reader(std::string_view name) const;
  /// Gives a Linear node that has not run yet another matrix.
  void replace_weight(int node, Matrix weight);

 private:
  [[nodiscard]] Graph stage_until(int end) const;
  void run_until(int end);

  Graph graph_;
  std::vector<int64_t> sequences_;
  std::shared_ptr<Backend> backend_;
  const CancelToken* cancel_;
  std::vector<int> last_reader_;  // By ValueId; past the last node for an output.
  std::map<ValueId, Bytes> held_;
  int next_ = 0;  // The first node that has not run.
};

}  // namespace minnow::convert
