#include <algorithm>
#include <map>

#include "base/error.h"
#include "compile/passes.h"
#include "compile/recognise.h"

namespace minnow {
namespace {

template <typename T>
bool has(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return node.as<T>() != nullptr; });
}

template <typename T>
bool has(const Graph& graph, decltype(T::fn) fn) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.as<T>() != nullptr && node.as<T>()->fn == fn;
  });
}

bool has_updates(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.as<op::Linear>() != nullptr && node.as<op::Linear>()->has_updates();
  });
}

// Notes the steps that the first target cannot run, and throws for one that none can.
void note_fallbacks(Program& program, const std::vector<Target>& targets) {
  std::map<std::string, int> fallbacks;
  for (const int step : program.steps) {
    const Node& node = program.graph.nodes[step];
    const auto chosen = std::ranges::find_if(targets, [&](const Target& target) {
      return !target.supports || target.supports(program.graph, node);
    });
    if (chosen == targets.end()) {
      throw Error(ErrorCode::kUnsupported, "no device runs the {} op of '{}'", name_of(*node.op),
                  node.name);
    }
    if (chosen != targets.begin())
      ++fallbacks[fmt::format("{} runs on the {}", name_of(*node.op), chosen->name)];
  }
  for (const auto& [what, steps] : fallbacks) {
    program.notes.push_back(fmt::format("{}, not on {}; steps: {}", what, targets[0].name, steps));
  }
}

}  // namespace

Graph recognise(Graph graph, std::vector<std::string>& notes) {
  graph.prune();
  // A pass copies the graph, so each is skipped where the op that its patterns need is absent.
  if (has<op::Broadcast>(graph)) graph = defer_broadcasts(graph, notes);
  if (has<op::Binary>(graph, BinaryFn::kEqual)) graph = fuse_lookup(graph, notes);
  if (has<op::Slice>(graph)) graph = fuse_rope(graph, notes);
  if (has<op::Softmax>(graph)) graph = fuse_attention(graph, notes);
  if (has<op::Unary>(graph, UnaryFn::kTanh)) graph = fuse_gelu(graph, notes);
  if (has<op::GatherNd>(graph)) graph = fuse_upsampling(graph, notes);
  if (has<op::Transpose>(graph)) graph = defer_transposes(graph, notes);
  if (has<op::Reduce>(graph)) graph = fuse_norms(graph, notes);
  return graph;
}

Program compile(Graph graph, const CompileOptions& options) {
  MINNOW_ASSERT(!options.targets.empty());
  Program program;
  graph.prune();
  if (!std::ranges::all_of(options.targets, &Target::applies_updates) && has_updates(graph)) {
    graph = spell_updates(graph, program.notes);
  }
  if (options.fuse) {
    graph = recognise(std::move(graph), program.notes);
    graph = fuse_elementwise(fuse_linear(graph, program.notes), program.notes);
  }
  program.graph = std::move(graph);
  plan_memory(program,
              std::ranges::min(options.targets, {}, &Target::max_buffer_bytes).max_buffer_bytes);
  note_fallbacks(program, options.targets);
  return program;
}

}  // namespace minnow
