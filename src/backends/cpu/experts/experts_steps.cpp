// A pass sorts its routes into runs of one expert each (routing.h), and then has five jobs, each
// shared by all the chosen experts:
//
//   1. for each run             gather its rows of the input, and quantise them
//   2. for each run and strip   multiply them by a strip of an inner matrix
//   3. for each run             apply the activation, and quantise the result
//   4. for each run and strip   multiply that by a strip of the outer matrix
//   5. for some columns         add the weighted results to their rows of the output
//
// One token with 8 experts of 1,536 inner outputs makes 8 runs of one row, and 96 tasks in job 2.
// Neighbouring tasks read neighbouring strips, which the kernels fetch ahead. Job 5 takes the runs
// in order, so a row's sum does not depend on the other rows or the threads.

#include "backends/cpu/experts/experts_steps.h"

#include <algorithm>

#include "backends/cpu/experts/activation.h"
#include "backends/cpu/experts/routing.h"
#include "backends/cpu/linear/panels.h"
#include "backends/cpu/linear/tiling.h"
#include "backends/cpu/linear/weight_cache.h"

namespace minnow::cpu {
namespace {

// One matrix of one expert.
struct ExpertMatrix {
  const Projection* source = nullptr;
  kernels::PanelFormat format;
  const std::byte* panels = nullptr;  // Null if they are packed as they are used.
  int group = 0;                      // Of its quantised input; 0 if it takes floats.
  int64_t row_bytes = 0;              // Of its input.
  int input = 0;  // The first inner matrix of the expert that takes the same form of input.
};

struct ExpertLayer {
  // `plan` says where in `all_panels` each matrix lies, unless that is null.
  ExpertLayer(const op::Experts& given, Isa isa, Precision precision, const PackingPlan& plan,
              std::shared_ptr<const std::byte> all_panels)
      : op(given),
        kernels(isa),
        packed(std::move(all_panels)),
        parts(static_cast<int>(op.experts[0].inner.size())),
        depth(op.experts[0].inner[0].weight->columns),
        hidden(op.experts[0].outer.weight->columns),
        width(op.experts[0].outer.weight->rows) {
    for (const Projection& part : op.experts[0].inner) {
      part_starts.push_back(part_starts.back() + part.weight->rows);
    }
    for (const Expert& expert : op.experts) {
      const auto first = std::ssize(matrices);
      for (const Projection& part : expert.inner) {
        ExpertMatrix& added = add(part, precision, plan);
        while (matrices[first + added.input].group != added.group ||
               matrices[first + added.input].format.code != added.format.code) {
          ++added.input;
        }
        inputs = std::max(inputs, added.input + 1);
        input_bytes = std::max(input_bytes, round_up(added.row_bytes, kCacheLine));
      }
      const ExpertMatrix& outer = add(expert.outer, precision, plan);
      hidden_bytes = std::max(hidden_bytes, round_up(outer.row_bytes, kCacheLine));
    }
  }

  ExpertMatrix& add(const Projection& source, Precision precision, const PackingPlan& plan) {
    const Matrix& weight = *source.weight;
    ExpertMatrix& added = matrices.emplace_back(ExpertMatrix{&source, panel_format(weight)});
    if (precision == Precision::kLow) added.group = kernels::activation_group(added.format);
    added.row_bytes = added.group > 0 ? kernels::quantised_row_bytes(weight.columns, added.group)
                                      : weight.columns * kFloatBytes;
    if (packed) {
      added.panels = packed.get() + plan.offset_of(weight);
    } else {
      strip_bytes = std::max(strip_bytes, added.format.panel_bytes * kernels::kStripPanels);
      packing_bytes = std::max(packing_bytes, pack_scratch_bytes(weight));
    }
    return added;
  }

  // Part number `parts` is the outer matrix.
  [[nodiscard]] const ExpertMatrix& matrix(int64_t expert, int part) const {
    return matrices[expert * (parts + 1) + part];
  }

  const op::Experts& op;
  ProductKernels kernels;
  std::shared_ptr<const std::byte> packed;
  int parts;  // Inner matrices of an expert.
  int64_t depth;
  int64_t hidden;
  int64_t width;
  std::vector<int64_t> part_starts{
      0};                              // In a row of all the inner outputs; the last is its length.
  std::vector<ExpertMatrix> matrices;  // For each expert, its inner ones and then its outer one.
  // The most that any expert needs of each kind of scratch memory.
  int inputs = 0;
  int64_t input_bytes = 0;
  int64_t hidden_bytes = 0;
  int64_t strip_bytes = 0;
  int64_t packing_bytes = 0;
};

class ExpertPass {
 public:
  ExpertPass(const ExpertLayer& layer, const Invocation& call)
      : layer_(layer),
        matmul_(layer.kernels.matmul),
        call_(call),
        routes_(call.input(2).elements),
        chosen_(call.input(2).last_extent()) {
    const int threads = call.pool.size();
    const int64_t experts = std::ssize(layer.op.experts);
    const int64_t longest_run = std::clamp<int64_t>(routes_, 1, kLongestRun);
    ScratchLayout layout;
    const auto tally = layout.reserve(experts * sizeof(int64_t));
    const auto order = layout.reserve(routes_ * sizeof(int64_t));
    const auto runs =
        layout.reserve(most_expert_runs(routes_, experts, longest_run) * sizeof(ExpertRun));
    inputs_ = layout.reserve(checked_mul(routes_, layer.input_bytes), layer.inputs);
    products_ =
        layout.reserve(std::max(layer.part_starts.back(), layer.width) * kFloatBytes, routes_);
    hidden_ = layout.reserve(checked_mul(routes_, layer.hidden_bytes));
    tile_ = layout.reserve(matmul_.tile_rows * std::max(layer.depth, layer.hidden) * kFloatBytes,
                           threads);
    terms_ = layout.reserve(std::ssize(layer.op.activation) * layer.hidden * kFloatBytes, threads);
    sums_ = layout.reserve(sums_bytes(round_up(longest_run, matmul_.tile_rows)), threads);
    strip_ = layout.reserve(layer.strip_bytes, threads);
    packing_ = layout.reserve(layer.packing_bytes, threads);
    call.scratch.ensure(layout.size());

    order_ = order.in<int64_t>(call.scratch);
    runs_ = group_routes(std::span(call.input(2).as<const int32_t>(), routes_), longest_run,
                         std::span(tally.in<int64_t>(call.scratch), experts), order_,
                         runs.in<ExpertRun>(call.scratch));
  }

  void run() const {
    for_each_run(layer_.depth, [&](const ExpertRun& run, int thread) { gather(run, thread); });
    multiply_runs(0, layer_.parts);
    for_each_run(layer_.hidden,
                 [&](const ExpertRun& run, int thread) { apply_activation(run, thread); });
    multiply_runs(layer_.parts, layer_.parts + 1);
    const int64_t grain = round_up(ceil_div(kTaskFloats, routes_ + 1), kernels::kStripColumns);
    call_.pool.run_ranges(layer_.width, grain, [&](int64_t begin, int64_t end, int /*thread*/) {
      add_results({begin, end - begin});
    });
  }

 private:
  // The sums of this many rows stay in the second-level cache.
  static constexpr int64_t kLongestRun = 288;
  // Fewer floats than this are prepared sooner than another thread could be asked to.
  static constexpr int64_t kTaskFloats = 16 << 10;

  [[nodiscard]] int64_t outputs(int part) const {
    return layer_.matrix(0, part).source->weight->rows;
  }

  template <typename Task>
  void for_each_run(int64_t row_floats, const Task& task) const {
    if (runs_.empty()) return;
    const int64_t grain = ceil_div(kTaskFloats * std::ssize(runs_), routes_ * row_floats);
    call_.pool.run_ranges(std::ssize(runs_), grain, [&](int64_t begin, int64_t end, int thread) {
      for (const ExpertRun& run : runs_.subspan(begin, end - begin)) task(run, thread);
    });
  }

  [[nodiscard]] std::byte* input_of(const ExpertRun& run, int part) const {
    if (part == layer_.parts) return hidden_.in(call_.scratch) + run.first * layer_.hidden_bytes;
    return inputs_.in(call_.scratch, layer_.matrix(run.expert, part).input) +
           run.first * layer_.input_bytes;
  }
  [[nodiscard]] float* products(int64_t place) const {
    return products_.in<float>(call_.scratch, place);
  }

  // Writes a run's rows as its matrix `part` takes them. `fill(place, row)` makes the floats of the
  // route at that place in the sorted order.
  template <typename Fill>
  void prepare(const ExpertRun& run, int part, int thread, const Fill& fill) const {
    const ExpertMatrix& matrix = layer_.matrix(run.expert, part);
    const int64_t depth = matrix.format.depth;
    for (int64_t done = 0; done < run.count; done += matmul_.tile_rows) {
      const int64_t count = std::min<int64_t>(matmul_.tile_rows, run.count - done);
      std::byte* tile = input_of(run, part) + done * matrix.row_bytes;
      float* floats = matrix.group > 0 ? tile_.in<float>(call_.scratch, thread)
                                       : reinterpret_cast<float*>(tile);
      for (int64_t row = 0; row < count; ++row) fill(run.first + done + row, floats + row * depth);
      if (matrix.group > 0) {
        matmul_.quantise(floats, count, depth, matrix.group, matrix.format.code, tile);
      }
    }
  }

  // One job for the matrices [first_part, end_part) of every run.
  void multiply_runs(int first_part, int end_part) const {
    const auto count_strips = [&](int64_t columns) {
      int64_t strips = 0;
      for (int part = first_part; part < end_part; ++part)
        strips += ceil_div(outputs(part), columns);
      return strips;
    };
    // Narrower strips read memory less well, but share out better.
    const int64_t threads = call_.pool.size();
    const bool are_few =
        threads > 1 && count_strips(kernels::kStripColumns) * std::ssize(runs_) < 4 * threads;
    const int64_t columns = kernels::kStripColumns / (are_few ? 2 : 1);
    const int64_t strips = count_strips(columns);
    call_.pool.run(std::ssize(runs_) * strips, [&](int64_t task, int thread) {
      int part = first_part;
      int64_t strip = task % strips;
      while (strip * columns >= outputs(part)) strip -= ceil_div(outputs(part++), columns);
      multiply(runs_[task / strips], part, Range::part(strip, columns, outputs(part)), thread);
    });
  }

  void multiply(const ExpertRun& run, int part, Range columns, int thread) const {
    const ExpertMatrix& matrix = layer_.matrix(run.expert, part);
    const int64_t first_panel = columns.first / kernels::kPanelColumns;
    kernels::Strip strip{&matrix.format, nullptr, static_cast<int>(panel_count(columns.count))};
    if (matrix.panels != nullptr) {
      strip.data = matrix.panels + first_panel * matrix.format.panel_bytes;
    } else {
      std::byte* panels = strip_.in(call_.scratch, thread);
      pack_panels(*matrix.source->weight, first_panel, strip.panels,
                  packing_.in(call_.scratch, thread), panels);
      strip.data = panels;
    }
    auto* sums = sums_.in<float>(call_.scratch, thread);
    const std::byte* input = input_of(run, part);
    if (matrix.group > 0) {
      matmul_.multiply_int8(strip, input, run.count, matrix.group, sums);
    } else {
      matmul_.multiply_floats(strip, reinterpret_cast<const float*>(input), run.count,
                              matrix.format.depth, sums);
    }
    const std::vector<float>& bias = matrix.source->bias;
    const int64_t start = (part < layer_.parts ? layer_.part_starts[part] : 0) + columns.first;
    for (int64_t row = 0; row < run.count; ++row) {
      layer_.kernels.add(sums + row * kernels::kStripColumns,
                         bias.empty() ? nullptr : &bias[columns.first],
                         products(run.first + row) + start, columns.count);
    }
  }

  void gather(const ExpertRun& run, int thread) const {
    for (int part = 0; part < layer_.parts; ++part) {
      if (layer_.matrix(run.expert, part).input != part) continue;
      prepare(run, part, thread, [&](int64_t place, float* row) {
        std::copy_n(call_.input(0).as() + order_[place] / chosen_ * layer_.depth, layer_.depth,
                    row);
      });
    }
  }

  void apply_activation(const ExpertRun& run, int thread) const {
    prepare(run, layer_.parts, thread, [&](int64_t place, float* row) {
      activate(layer_.kernels.vector, layer_.op.activation, products(place), layer_.part_starts,
               layer_.hidden, terms_.in<float>(call_.scratch, thread), row);
    });
  }

  void add_results(Range columns) const {
    float* const out = call_.output().as() + columns.first;
    for (int64_t row = 0; row < call_.output().extents[0]; ++row) {
      std::fill_n(out + row * layer_.width, columns.count, 0.0F);
    }
    for (int64_t place = 0; place < routes_; ++place) {
      float* result = products(place) + columns.first;
      float* total = out + order_[place] / chosen_ * layer_.width;
      layer_.kernels.vector.binary(BinaryFn::kMul, result, 1, call_.input(1).as() + order_[place],
                                   0, result, columns.count);
      layer_.kernels.add(total, result, total, columns.count);
    }
  }

  const ExpertLayer& layer_;
  const kernels::MatmulKernels& matmul_;
  const Invocation& call_;
  int64_t routes_;
  int64_t chosen_;  // By each row.
  int64_t* order_ = nullptr;
  std::span<const ExpertRun> runs_;
  // These three have room for each route, in the sorted order,
  ScratchLayout::Slots inputs_;
  ScratchLayout::Slots products_;  // Of the inner matrices, and then of the outer one.
  ScratchLayout::Slots hidden_;
  // and these have a slot for each thread.
  ScratchLayout::Slots tile_;
  ScratchLayout::Slots terms_;
  ScratchLayout::Slots sums_;
  ScratchLayout::Slots strip_;
  ScratchLayout::Slots packing_;
};

}  // namespace

std::vector<std::unique_ptr<Step>> make_experts_steps(const Graph& graph, Isa isa,
                                                      const LoadOptions& options,
                                                      ThreadPool& pool) {
  std::vector<const Matrix*> kept;
  for (const Node& node : graph.nodes) {
    const auto* experts = node.as<op::Experts>();
    if (experts == nullptr || options.stream_weights) continue;
    const std::vector<const Matrix*> matrices = expert_matrices(*experts);
    kept.insert(kept.end(), matrices.begin(), matrices.end());
  }
  // Scales stay as stored, so that experts that are packed as they are used give the same bits.
  PackingPlan plan(kept);
  const std::shared_ptr<const std::byte> packed =
      map_packed(plan, options.cache_dir, pool, options.monitor,
                 "every token will pack its experts anew, which is slower");

  std::vector<std::unique_ptr<Step>> steps(graph.nodes.size());
  for (size_t index = 0; index < steps.size(); ++index) {
    if (const auto* experts = graph.nodes[index].as<op::Experts>()) {
      steps[index] =
          make_step([layer = ExpertLayer(*experts, isa, options.precision, plan, packed)](
                        const Invocation& call) { ExpertPass(layer, call).run(); });
    }
  }
  return steps;
}

}  // namespace minnow::cpu
