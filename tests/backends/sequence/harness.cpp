#include "harness.h"

#include <cmath>

#include "kernels/attention.h"

namespace minnow::test {

Rows Rows::slice(int64_t begin, int64_t end) const {
  Rows part{end - begin, {}};
  for (const std::vector<float>& input : inputs) {
    const int64_t width = std::ssize(input) / count;
    part.inputs.emplace_back(input.begin() + begin * width, input.begin() + end * width);
  }
  return part;
}

Rows Rows::then(const Rows& other) const {
  Rows both{count + other.count, inputs};
  for (size_t i = 0; i < inputs.size(); ++i) {
    both.inputs[i].insert(both.inputs[i].end(), other.inputs[i].begin(), other.inputs[i].end());
  }
  return both;
}

std::vector<float> random_between(int64_t count, unsigned seed, float low, float high) {
  std::vector<float> values = random_floats(count, seed);
  for (float& value : values) value = low + (high - low) * (value + 1) / 2;
  return values;
}

double largest_difference(std::span<const float> actual, std::span<const double> expected) {
  if (actual.size() != expected.size()) return NAN;
  double largest = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double difference = std::abs(actual[i] - expected[i]);
    if (std::isnan(difference)) return difference;
    largest = std::max(largest, difference);
  }
  return largest;
}

std::vector<Isa> kernel_isas() {
  std::vector<Isa> isas;
  for (const kernels::AttentionKernels* row : kernels::attention_table()) {
    if (isa_includes(supported_isas().front(), row->isa)) isas.push_back(row->isa);
  }
  return isas;
}

Harness::Harness(Graph graph, Isa isa, CacheType cache_type, int threads, Precision precision)
    : graph_(std::move(graph)), layout_(cpu::plan_state(graph_, isa, cache_type)), pool_(threads) {
  for (const Node& node : graph_.nodes) {
    steps_.push_back(cpu::make_sequence_step({graph_, node, isa, precision, true}, *layout_));
  }
}

std::vector<float> Harness::run(const Rows& rows, std::span<const Segment> segments,
                                std::span<const int64_t> symbols) {
  std::vector<std::vector<float>> values(graph_.values.size());
  for (size_t i = 0; i < graph_.inputs.size(); ++i) values[graph_.inputs[i].value] = rows.inputs[i];
  std::vector<cpu::Tensor> tensors(values.size());
  for (size_t id = 0; id < values.size(); ++id) {
    cpu::Tensor& tensor = tensors[id];
    for (const Dim& extent : graph_.values[id].shape) {
      tensor.extents[tensor.rank++] = extent.evaluate(symbols);
    }
    tensor.elements = tensor.count(0, tensor.rank);
    values[id].resize(tensor.elements, NAN);
    tensor.data = values[id].data();
  }
  cpu::begin_pass(*layout_, segments);
  try {
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (!steps_[i]) continue;
      std::vector<const cpu::Tensor*> inputs;
      for (const ValueId id : graph_.nodes[i].inputs) inputs.push_back(&tensors[id]);
      const cpu::Tensor* output = &tensors[graph_.nodes[i].outputs[0]];
      steps_[i]->run({inputs, std::span(&output, 1), symbols, segments, pool_, scratch_});
    }
  } catch (...) {
    cpu::abandon_pass(segments);
    throw;
  }
  cpu::end_pass(segments);
  return values[graph_.nodes.back().outputs[0]];
}

std::vector<float> Harness::run(const Rows& rows, std::span<const Segment> segments) {
  return run(rows, segments, std::span(&rows.count, 1));
}

std::vector<float> Harness::feed(State& state, const Rows& rows, int64_t tentative_rows) {
  const Segment segment{&state, rows.count, tentative_rows};
  return run(rows, std::span(&segment, 1));
}

std::vector<float> Harness::feed_in_chunks(State& state, const Rows& rows,
                                           const std::vector<int64_t>& chunks) {
  std::vector<float> joined;
  for (int64_t begin = 0, chunk = 0; begin < rows.count; ++chunk) {
    const int64_t end = std::min(begin + chunks[chunk % chunks.size()], rows.count);
    const std::vector<float> out = feed(state, rows.slice(begin, end));
    joined.insert(joined.end(), out.begin(), out.end());
    begin = end;
  }
  return joined;
}

ValueId AttentionShape::add_to(GraphBuilder& builder, const Dim& rows,
                               const op::Attention& options) const {
  const ValueId q = builder.input("q", DType::kF32, {rows, heads, key_size});
  const ValueId k = builder.input("k", DType::kF32, {rows, key_heads, key_size});
  const ValueId v = builder.input("v", DType::kF32, {rows, key_heads, value_size});
  return builder.attention(q, k, v, options);
}

Graph AttentionShape::graph(const op::Attention& options) const {
  GraphBuilder builder;
  builder.output("out", add_to(builder, builder.symbol("rows"), options));
  return builder.finish();
}

Rows AttentionShape::random_rows(int64_t count, unsigned seed) const {
  // Queries this large make the softmax far from flat.
  return {count,
          {random_between(count * heads * key_size, 3 * seed, -6, 6),
           random_floats(count * key_heads * key_size, 3 * seed + 1),
           random_floats(count * key_heads * value_size, 3 * seed + 2)}};
}

op::Attention cached_attention(int64_t window) {
  return {.rule = {.causal = true, .window = window}, .cache = 0};
}

ValueId DeltaShape::add_to(GraphBuilder& builder, const Dim& rows) const {
  const ValueId qkv = builder.input("qkv", DType::kF32, {rows, channels()});
  const ValueId decay = builder.input("decay", DType::kF32, {rows, value_heads});
  const ValueId beta = builder.input("beta", DType::kF32, {rows, value_heads});
  return builder.linear_attention(
      qkv, decay, beta, {key_heads, value_heads, key_size, value_size, normalise, taps, filter()});
}

Graph DeltaShape::graph() const {
  GraphBuilder builder;
  builder.output("out", add_to(builder, builder.symbol("rows")));
  return builder.finish();
}

Rows DeltaShape::random_rows(int64_t count, unsigned seed) const {
  return {count,
          {random_floats(count * channels(), 3 * seed),
           random_between(count * value_heads, 3 * seed + 1, -0.2F, 0),
           random_between(count * value_heads, 3 * seed + 2, 0, 1)}};
}

}  // namespace minnow::test
