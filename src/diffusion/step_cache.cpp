#include "diffusion/step_cache.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/error.h"
#include "compile/rewriter.h"

namespace minnow::diffusion {
namespace {

// The first steps fix the layout and the last the detail, so only those between may be skipped.
constexpr int kFirstSkippedPercent = 10;
constexpr int kLastSkippedPercent = 85;
constexpr int kMostSkipsInARow = 2;

// The residual stream at three places.
struct StreamValues {
  ValueId before_blocks = kNoValue;
  ValueId after_first = kNoValue;
  ValueId after_last = kNoValue;
};

// Between blocks, the stream is the one value through which all that depends on the latents flows.
StreamValues find_stream(const Graph& graph, ValueId latents) {
  const std::vector<bool> follows = graph.dependents(std::span(&latents, 1));
  std::vector<int> reads_left(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++reads_left[input];
  }
  std::set<ValueId> live;
  ValueId narrows = kNoValue;  // The latest value that was live alone.
  std::vector<ValueId> block_inputs;
  ValueId last_normed = kNoValue;
  for (const Node& node : graph.nodes) {
    if (node.outputs.empty() || !follows[node.outputs[0]]) continue;
    const bool attends = node.as<op::Attention>() != nullptr || node.as<op::Softmax>() != nullptr;
    if (attends) block_inputs.push_back(narrows);
    for (const ValueId input : node.inputs) {
      if (--reads_left[input] == 0) live.erase(input);
    }
    live.insert(node.outputs.begin(), node.outputs.end());
    if (live.size() > 1) continue;
    if (node.as<op::Norm>() != nullptr) last_normed = node.inputs[0];
    narrows = node.outputs[0];
  }
  const auto size = [&](ValueId value) { return graph.values[value].elements(); };
  if (block_inputs.size() < 2 || block_inputs[0] == block_inputs[1] || last_normed == kNoValue ||
      graph.values[last_normed].producer <= graph.values[block_inputs.back()].producer ||
      size(block_inputs[0]) != size(last_normed) || size(block_inputs[1]) != size(last_normed)) {
    throw Error(ErrorCode::kUnsupported,
                "the step cache needs two or more blocks on one residual stream and then a norm, "
                "which this transformer does not have");
  }
  return {block_inputs[0], block_inputs[1], last_normed};
}

// With `value` as a further input, in place of all that made it.
Graph starting_at(const Graph& graph, ValueId value) {
  std::vector<std::string> notes;
  return Rewriter::apply(graph, notes, [&](Rewriter& pass, const Node& node) {
    if (&node != &graph.producer(value)) return;
    pass.replace(value, pass.builder().input("stream", DType::kF32, pass.shape(value)));
  });
}

std::vector<float> difference_of(std::span<const float> after, std::span<const float> before) {
  std::vector<float> difference(after.size());
  std::ranges::transform(after, before, difference.begin(), std::minus());
  return difference;
}

}  // namespace

StepCache::StepCache(Device device, float threshold, int steps)
    : device_(std::move(device)), threshold_(threshold), steps_(steps) {
  device_.fuse = false;  // The stages are cut from a program, which has had its fusions.
}

StepCache::Stages StepCache::cut(const Program& program, int latents) const {
  const Graph& whole = program.graph;
  const StreamValues stream = find_stream(whole, whole.inputs[latents].value);
  Graph first_block = whole;
  first_block.outputs = {{"before", stream.before_blocks}, {"after", stream.after_first}};
  Graph others = whole;
  others.outputs.push_back({"after", stream.after_last});
  return {device_.compile(std::move(first_block)),
          device_.compile(starting_at(others, stream.after_first)),
          device_.compile(starting_at(whole, stream.after_last))};
}

void StepCache::begin_step(int step) {
  step_ = step;
  passes_in_step_ = 0;
}

bool StepCache::may_skip(int step) const {
  return 100 * step >= kFirstSkippedPercent * steps_ && 100 * step < kLastSkippedPercent * steps_ &&
         step + 1 < steps_ && skips_in_a_row_ < kMostSkipsInARow;
}

void StepCache::decide(std::span<const float> before, std::span<const float> after) {
  std::vector<float> added = difference_of(after, before);
  double change = 0;
  double size = 0;
  for (size_t i = 0; i < added_by_first_.size(); ++i) {
    change += std::abs(added[i] - added_by_first_[i]);
    size += std::abs(added_by_first_[i]);
  }
  if (may_skip(step_) && change < threshold_ * size) {
    ++skips_in_a_row_;
  } else {
    skips_in_a_row_ = 0;
    added_by_first_ = std::move(added);
  }
}

std::vector<float> StepCache::run(const Program& program, int latents, const Pass& pass) {
  if (prompts_.size() == passes_in_step_) prompts_.push_back({cut(program, latents)});
  Prompt& prompt = prompts_[passes_in_step_++];

  // One stage is loaded at a time, so that their arenas do not add up.
  std::unique_ptr<Runner> runner = device_.load(prompt.stages.first_block);
  device_.run(*runner, pass);
  if (passes_in_step_ == 1) decide(runner->floats(0), runner->floats(1));
  std::vector<float> stream(runner->floats(1).begin(), runner->floats(1).end());
  runner.reset();

  if (skipped())
    std::ranges::transform(stream, prompt.added_by_others, stream.begin(), std::plus());
  std::vector<const void*> inputs(pass.inputs.begin(), pass.inputs.end());
  inputs.push_back(stream.data());
  runner = device_.load(skipped() ? prompt.stages.last_layers : prompt.stages.others);
  device_.run(*runner, {.symbols = pass.symbols, .inputs = inputs, .cancel = pass.cancel});
  if (!skipped()) prompt.added_by_others = difference_of(runner->floats(1), stream);
  return {runner->floats(0).begin(), runner->floats(0).end()};
}

}  // namespace minnow::diffusion
