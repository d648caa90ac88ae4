#include "convert/staged_run.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/memory.h"
#include "convert/tally.h"

namespace minnow::convert {
namespace {

// Such a node joins every stage that reads it, rather than having its value held.
bool is_constant(const Node& node) { return node.inputs.empty() && !node.as<op::Input>(); }

void append(Graph& graph, Node node) {
  for (const ValueId value : node.outputs) {
    graph.values[value].producer = static_cast<int>(graph.nodes.size());
  }
  graph.nodes.push_back(std::move(node));
}

template <typename T>
Bytes copy_of(std::span<const T> elements) {
  return Bytes(std::vector<T>(elements.begin(), elements.end()));
}

}  // namespace

StagedRun::StagedRun(Graph graph, std::vector<Bytes> inputs, std::vector<int64_t> sequences,
                     std::shared_ptr<Backend> backend, const CancelToken* cancel)
    : graph_(std::move(graph)),
      sequences_(std::move(sequences)),
      backend_(std::move(backend)),
      cancel_(cancel),
      last_reader_(graph_.values.size(), -1) {
  const auto nodes = static_cast<int>(graph_.nodes.size());
  for (int i = 0; i < nodes; ++i) {
    for (const ValueId value : graph_.nodes[i].inputs) last_reader_[value] = i;
  }
  for (const Port& output : graph_.outputs) last_reader_[output.value] = nodes;
  for (size_t i = 0; i < inputs.size(); ++i) held_[graph_.inputs[i].value] = std::move(inputs[i]);
}

std::span<const float> StagedRun::floats(ValueId value) {
  if (!held_.contains(value)) {
    run_until(graph_.values[value].producer + 1);
    return_freed_memory();
  }
  const Bytes& bytes = held_.at(value);
  return {reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float)};
}

int StagedRun::find_reader(std::string_view name) const {
  const auto found =
      std::find_if(graph_.nodes.begin() + next_, graph_.nodes.end(), [&](const Node& node) {
        return std::ranges::any_of(projections_of(node), [&](const Projection* projection) {
          return projection->weight->name == name;
        });
      });
  MINNOW_ASSERT(found != graph_.nodes.end());
  return static_cast<int>(found - graph_.nodes.begin());
}

void StagedRun::replace_weight(int node, Matrix weight) {
  op::Linear linear = *graph_.nodes[node].as<op::Linear>();
  linear.parts[0].weight = std::make_shared<Matrix>(std::move(weight));
  graph_.nodes[node].op = std::make_shared<Op>(std::move(linear));
}

Graph StagedRun::stage_until(int end) const {
  Graph stage{.symbols = graph_.symbols, .values = graph_.values};
  for (Value& value : stage.values) value.producer = -1;
  for (int i = next_; i < end; ++i) {
    const Node& node = graph_.nodes[i];
    if (node.inputs.empty()) continue;
    for (const ValueId value : node.inputs) {
      if (stage.values[value].producer >= 0) continue;
      if (!held_.contains(value)) {
        MINNOW_ASSERT(is_constant(graph_.producer(value)));
        append(stage, graph_.producer(value));
        continue;
      }
      append(stage, {.op = std::make_shared<Op>(op::Input{}), .outputs = {value}});
      stage.inputs.push_back({std::to_string(value), value});
    }
    append(stage, node);
    for (const ValueId value : node.outputs) {
      if (last_reader_[value] >= end) stage.outputs.push_back({std::to_string(value), value});
    }
  }
  return stage;
}

void StagedRun::run_until(int end) {
  const Graph stage = stage_until(end);
  const auto executable = backend_->load(compile(stage, {.targets = backend_->targets()}),
                                         {.precision = Precision::kLow, .stream_weights = true});
  std::vector<const void*> inputs;
  inputs.reserve(stage.inputs.size());
  for (const Port& input : stage.inputs) inputs.push_back(held_.at(input.value).data());
  std::vector<std::unique_ptr<State>> states;
  std::vector<Segment> segments;
  for (const int64_t rows : sequences_) {
    states.push_back(executable->new_state());
    segments.push_back({states.back().get(), rows});
  }
  const int64_t all_rows = std::reduce(sequences_.begin(), sequences_.end());
  const std::unique_ptr<Runner> runner = executable->new_runner();
  runner->run(
      {.symbols = {&all_rows, 1}, .inputs = inputs, .segments = segments, .cancel = cancel_});

  for (int i = 0; i < std::ssize(stage.outputs); ++i) {
    const ValueId value = stage.outputs[i].value;
    held_[value] = stage.values[value].type == DType::kF32 ? copy_of(runner->floats(i))
                                                           : copy_of(runner->ints(i));
  }
  // Only now, since an output may be an alias of an input.
  std::erase_if(held_, [&](const auto& entry) { return last_reader_[entry.first] < end; });
  for (; next_ < end; ++next_) {
    Node& node = graph_.nodes[next_];
    for (const Projection* projection : projections_of(node)) projection->weight->release();
    // This frees a matrix from replace_weight().
    if (node.as<op::Linear>() != nullptr) node.op = std::make_shared<Op>(op::Linear{});
  }
}

}  // namespace minnow::convert
