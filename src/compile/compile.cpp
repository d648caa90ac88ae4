#include <algorithm>

#include "base/error.h"
#include "compile/passes.h"

namespace minnow {
namespace {

void partition(Program& program, const std::vector<Target>& targets) {
  for (int step = 0; step < std::ssize(program.steps); ++step) {
    const Node& node = program.graph.nodes[program.steps[step]];
    const auto chosen = std::ranges::find_if(targets, [&](const Target& target) {
      return !target.supports || target.supports(program.graph, node);
    });
    if (chosen == targets.end()) {
      throw Error(ErrorCode::kUnsupported, "no device runs the {} op of '{}'", name_of(*node.op),
                  node.name);
    }
    const auto target = static_cast<int>(chosen - targets.begin());
    if (program.partitions.empty() || program.partitions.back().target != target) {
      program.partitions.push_back({target, step, step});
    }
    ++program.partitions.back().end_step;
  }
}

}  // namespace

Program compile(Graph graph, const CompileOptions& options) {
  MINNOW_ASSERT(!options.targets.empty());
  Program program;
  graph.prune();
  if (options.fuse) {
    for (const auto fusion : {fuse_rope, fuse_linear, fuse_elementwise}) {
      graph = fusion(graph, program.notes);
    }
  }
  program.graph = std::move(graph);
  plan_memory(program,
              std::ranges::min(options.targets, {}, &Target::max_buffer_bytes).max_buffer_bytes);
  partition(program, options.targets);
  return program;
}

}  // namespace minnow
