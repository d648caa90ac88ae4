#include "backends/cpu/linear/linear_step.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/linear/panels.h"
#include "backends/cpu/linear/tiling.h"
#include "backends/cpu/linear/update_pass.h"

namespace minnow::cpu {
namespace {

using kernels::kPanelColumns;
using kernels::kStripColumns;

// How much is packed at a time when weights are streamed.
constexpr int64_t kSlabBytes = 8 << 20;
// Fewer activations than this are quantised sooner than another thread could be asked to.
constexpr int64_t kQuantiseGrain = 16 << 10;
// Rows of floats that lie a multiple of this apart evict one another from the caches. From
// kLeastSpacedRows on, it pays to copy them a cache line further apart.
constexpr int64_t kAliasingBytes = 2048;
constexpr int64_t kLeastSpacedRows = 24;
// How much of the next layer's weights an idle thread fetches. More is no faster.
constexpr int64_t kNextLayerBytes = 64 << 10;

// How a part's input is rounded.
enum class Rounding : uint8_t { kNone, kBytes, kBoundedBytes, kShorts };

// A rounded form of the input. Parts of one format share it.
struct InputForm {
  Rounding rounding = Rounding::kNone;
  int group = 0;  // This and the code matter only for bytes.
  kernels::PanelCode code{};
  int64_t row_bytes = 0;
  int64_t earlier_row_bytes = 0;  // Of all the forms before it.
};

struct Part {
  const Projection* source = nullptr;
  kernels::PanelFormat format;
  std::shared_ptr<const std::byte> panels;
  InputForm input;

  [[nodiscard]] int64_t columns() const { return source->weight->rows; }
};

// Where a strip lies among a layer's outputs.
struct StripPlace {
  int output = 0;
  Range columns;
};

struct Layer {
  ProductKernels kernels;
  std::vector<Part> parts;
  std::vector<InputForm> forms;
  bool gated = false;
  UnaryFn gate = UnaryFn::kSilu;
  const op::Linear* updated = nullptr;  // The op, if it has low-rank updates.
  InputForm update_input;

  [[nodiscard]] int64_t depth() const { return parts.front().format.depth; }
  [[nodiscard]] bool streamed() const { return !parts.front().panels; }
  [[nodiscard]] int outputs() const { return gated ? 1 : static_cast<int>(parts.size()); }
  [[nodiscard]] bool takes_floats() const {
    if (updated != nullptr && update_input.rounding == Rounding::kNone) return true;
    return std::ranges::any_of(
        parts, [](const Part& part) { return part.input.rounding == Rounding::kNone; });
  }
  // Rounded rows may be cut only at multiples of this.
  [[nodiscard]] int row_grain() const {
    const bool has_shorts = std::ranges::count(forms, Rounding::kShorts, &InputForm::rounding) > 0;
    return std::lcm(kernels.matmul.tile_rows, has_shorts ? kernels::kShortRowGrain : 1);
  }
  // The parts that make one output.
  [[nodiscard]] int operands() const { return gated ? 2 : 1; }

  InputForm share_form(InputForm wanted) {
    for (const InputForm& form : forms) {
      if (form.rounding == wanted.rounding && form.group == wanted.group &&
          form.code == wanted.code) {
        return form;
      }
    }
    wanted.earlier_row_bytes = form_row_bytes();
    forms.push_back(wanted);
    return forms.back();
  }

  [[nodiscard]] int64_t form_row_bytes() const {
    return forms.empty() ? 0 : forms.back().earlier_row_bytes + forms.back().row_bytes;
  }

  [[nodiscard]] int64_t count_strips(int64_t width) const {
    int64_t strips = 0;
    for (int i = 0; i < outputs(); ++i) strips += ceil_div(parts[i].columns(), width);
    return strips;
  }

  // Narrower strips read memory less well, but share out better.
  [[nodiscard]] int64_t strip_width(int threads) const {
    const bool are_few = threads > 1 && count_strips(kStripColumns) < 4 * threads;
    return are_few ? kStripColumns / 2 : kStripColumns;
  }

  [[nodiscard]] StripPlace locate(int64_t strip, int64_t width) const {
    for (int output = 0;; ++output) {
      const int64_t columns = parts[output].columns();
      if (strip * width < columns) return {output, Range::part(strip, width, columns)};
      strip -= ceil_div(columns, width);
    }
  }
};

// Points a thread to where its share of a layer starts, so that memory is kept busy while it waits
// for the others, and for the small steps that come before that layer.
void read_share_ahead(const Layer& layer, ThreadPool& pool, int thread) {
  const int64_t width = layer.strip_width(pool.size());
  const int64_t strips = layer.count_strips(width);
  const int64_t first = pool.first_tile(strips, thread);
  if (first == strips) return;
  const StripPlace place = layer.locate(first, width);
  const Part& part = layer.parts[place.output];
  const std::span panels(part.panels.get(), panel_count(part.columns()) * part.format.panel_bytes);
  const int64_t offset = place.columns.first / kPanelColumns * part.format.panel_bytes;
  pool.read_ahead(thread, panels.subspan(offset, std::min<int64_t>(std::ssize(panels) - offset,
                                                                   kNextLayerBytes)));
}

// One run of a layer. The strips of all its outputs are numbered together, and a task is one of
// them for a run of rows.
class LayerPass {
 public:
  LayerPass(const Layer& layer, const Invocation& call)
      : layer_(layer),
        call_(call),
        rows_(call.input().elements / layer.depth()),
        width_(layer.strip_width(call.pool.size())) {
    const int threads = call.pool.size();
    strips_ = layer.count_strips(width_);
    slab_strips_ = strips_;
    ScratchLayout layout;
    if (layer.streamed()) reserve_slab(layout);
    task_rows_ = rows_per_task(rows_, slab_strips_, threads, layer.row_grain());
    quantised_ = layout.reserve(rows_ * layer.form_row_bytes());
    if (layer.takes_floats() && rows_ >= kLeastSpacedRows &&
        layer.depth() * kFloatBytes % kAliasingBytes == 0) {
      spaced_ = layout.reserve(layer.depth() * kFloatBytes + kCacheLine, rows_);
    }
    sums_ = layout.reserve(sums_bytes(task_rows_), threads * layer.operands());
    if (layer.updated != nullptr) {
      updates_.emplace(*layer.updated, layer.kernels, call, task_rows_, layout);
    }
    call.scratch.ensure(layout.size());
  }

  void run(const std::optional<Layer>& next) {
    quantise_input();
    space_input();
    if (updates_) updates_->narrow(update_input());
    for (int64_t index = 0; index * slab_strips_ < strips_; ++index) {
      const Range slab = Range::part(index, slab_strips_, strips_);
      if (layer_.streamed()) pack_slab(slab);
      const int64_t tasks = ceil_div(rows_, task_rows_) * slab.count;
      call_.pool.run(tasks, [&](int64_t task, int thread) {
        if (next && task == call_.pool.first_tile(tasks, thread)) {
          read_share_ahead(*next, call_.pool, thread);
        }
        const int64_t strip = slab.first + task % slab.count;
        run_task(strip, Range::part(task / slab.count, task_rows_, rows_), thread);
      });
    }
    if (!layer_.streamed()) return;
    for (const Part& part : layer_.parts) part.source->weight->release();
  }

 private:
  void reserve_slab(ScratchLayout& layout) {
    int64_t strip_bytes = 0;
    int64_t scratch_bytes = 0;
    for (const Part& part : layer_.parts) {
      strip_bytes = std::max(strip_bytes, part.format.panel_bytes * panel_count(width_));
      scratch_bytes = std::max(scratch_bytes, pack_scratch_bytes(*part.source->weight));
    }
    const int64_t threads = call_.pool.size();
    const int64_t fitting = kSlabBytes / (strip_bytes * layer_.operands()) + 1;
    slab_strips_ = std::min(strips_, round_up(fitting, threads));
    slab_ = layout.reserve(strip_bytes, slab_strips_ * layer_.operands());
    pack_scratch_ = layout.reserve(scratch_bytes, threads);
  }

  [[nodiscard]] std::byte* quantised_rows(const InputForm& form, int64_t first) const {
    return quantised_.in(call_.scratch) + rows_ * form.earlier_row_bytes + first * form.row_bytes;
  }

  [[nodiscard]] const float* float_rows(int64_t first) const {
    return call_.input().as<const float>() + first * layer_.depth();
  }

  [[nodiscard]] std::byte* slab_panels(int64_t strip, int operand) const {
    return slab_.in(call_.scratch, strip % slab_strips_ * layer_.operands() + operand);
  }

  [[nodiscard]] UpdateInput update_input() const {
    if (layer_.update_input.rounding == Rounding::kShorts) {
      return {.shorts = quantised_rows(layer_.update_input, 0)};
    }
    if (spaced_) return {spaced_->in<float>(call_.scratch), spaced_->stride / kFloatBytes};
    return {float_rows(0), layer_.depth()};
  }

  void quantise_input() const {
    if (layer_.forms.empty()) return;
    const kernels::MatmulKernels& matmul = layer_.kernels.matmul;
    const int64_t depth = layer_.depth();
    const int64_t grain = round_up(ceil_div(kQuantiseGrain, depth), layer_.row_grain());
    call_.pool.run_ranges(rows_, grain, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (const InputForm& form : layer_.forms) {
        std::byte* out = quantised_rows(form, begin);
        if (form.rounding == Rounding::kShorts) {
          matmul.round_to_shorts(float_rows(begin), end - begin, depth, depth, out);
          continue;
        }
        const auto quantise =
            form.rounding == Rounding::kBytes ? matmul.quantise : matmul.quantise_bounded;
        quantise(float_rows(begin), end - begin, depth, form.group, form.code, out);
      }
    });
  }

  void space_input() const {
    if (!spaced_) return;
    const int64_t depth = layer_.depth();
    const int64_t grain = ceil_div(kQuantiseGrain, depth);
    call_.pool.run_ranges(rows_, grain, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t row = begin; row < end; ++row) {
        std::copy_n(float_rows(row), depth, spaced_->in<float>(call_.scratch, row));
      }
    });
  }

  void pack_slab(Range slab) const {
    call_.pool.run(slab.count, [&](int64_t index, int thread) {
      const StripPlace place = layer_.locate(slab.first + index, width_);
      const int64_t first = place.columns.first / kPanelColumns;
      const int64_t count = panel_count(place.columns.count);
      for (int operand = 0; operand < layer_.operands(); ++operand) {
        const Matrix& matrix = *layer_.parts[place.output + operand].source->weight;
        pack_panels(matrix, first, count, pack_scratch_.in(call_.scratch, thread),
                    slab_panels(slab.first + index, operand));
        release_panels(matrix, first, count);
        // The disk can bring the next slab while this one is multiplied.
        prefetch_panels(matrix, first + slab.count * panel_count(width_), count);
      }
    });
  }

  // Returns the thread's sums for that operand, without its bias.
  [[nodiscard]] float* multiply(int64_t strip, const StripPlace& place, int operand, Range rows,
                                int thread) const {
    const Part& part = layer_.parts[place.output + operand];
    const int64_t offset = place.columns.first / kPanelColumns * part.format.panel_bytes;
    const kernels::Strip weights{
        &part.format, layer_.streamed() ? slab_panels(strip, operand) : part.panels.get() + offset,
        static_cast<int>(panel_count(place.columns.count))};
    auto* sums = sums_.in<float>(call_.scratch, thread * layer_.operands() + operand);
    const kernels::MatmulKernels& matmul = layer_.kernels.matmul;
    if (part.input.rounding == Rounding::kShorts) {
      matmul.multiply_shorts(weights, quantised_rows(part.input, rows.first), rows.count, sums);
    } else if (part.input.rounding != Rounding::kNone) {
      matmul.multiply_int8(weights, quantised_rows(part.input, rows.first), rows.count,
                           part.input.group, sums);
    } else if (spaced_) {
      matmul.multiply_floats(weights, spaced_->in<float>(call_.scratch, rows.first), rows.count,
                             spaced_->stride / kFloatBytes, sums);
    } else {
      matmul.multiply_floats(weights, float_rows(rows.first), rows.count, layer_.depth(), sums);
    }
    if (updates_) updates_->add_to(sums, place.output + operand, rows, place.columns, thread);
    return sums;
  }

  void run_task(int64_t strip, Range rows, int thread) const {
    const StripPlace place = layer_.locate(strip, width_);
    float* sums = multiply(strip, place, 0, rows, thread);
    float* second = layer_.gated ? multiply(strip, place, 1, rows, thread) : nullptr;
    const float* residual = call_.inputs.size() > 1 ? call_.input(1).as<const float>() : nullptr;
    const kernels::VectorKernels& vector = layer_.kernels.vector;
    const int64_t count = place.columns.count;
    const int64_t stride = layer_.parts[place.output].columns();
    const auto bias_of = [&](int operand) {
      const std::vector<float>& all = layer_.parts[place.output + operand].source->bias;
      return all.empty() ? nullptr : &all[place.columns.first];
    };
    const float* bias = bias_of(0);
    for (int64_t row = 0; row < rows.count; ++row) {
      float* first = sums + row * kStripColumns;
      const int64_t at = (rows.first + row) * stride + place.columns.first;
      float* out = call_.output(place.output).as<float>() + at;
      if (row + kRowsAhead < rows.count) {
        prefetch_floats(out + kRowsAhead * stride, count);
        if (residual != nullptr) prefetch_floats(residual + at + kRowsAhead * stride, count);
      }
      if (layer_.gated) {
        float* other = second + row * kStripColumns;
        layer_.kernels.add(first, bias, first, count);
        layer_.kernels.add(other, bias_of(1), other, count);
        vector.unary(layer_.gate, first, first, count);
        vector.binary(BinaryFn::kMul, first, 1, other, 1, out, count);
      } else if (residual != nullptr) {
        layer_.kernels.add(first, bias, first, count);
        layer_.kernels.add(first, residual + at, out, count);
      } else {
        layer_.kernels.add(first, bias, out, count);
      }
    }
  }

  const Layer& layer_;
  const Invocation& call_;
  int64_t rows_;
  int64_t width_;
  int64_t strips_ = 0;
  int64_t slab_strips_ = 0;
  int64_t task_rows_ = 0;
  ScratchLayout::Slots quantised_;
  std::optional<ScratchLayout::Slots> spaced_;
  ScratchLayout::Slots sums_;
  ScratchLayout::Slots slab_;
  ScratchLayout::Slots pack_scratch_;
  std::optional<UpdatePass> updates_;
};

Layer make_layer(const op::Linear& linear, Isa isa, Precision precision,
                 FunctionRef<PackedMatrix(const Matrix&)> panels_of) {
  Layer layer{ProductKernels(isa), {}, {}, linear.gated, linear.gate};
  for (const Projection& source : linear.parts) {
    const PackedMatrix packed = panels_of(*source.weight);
    Part& part = layer.parts.emplace_back(Part{&source, packed.format, packed.panels});
    if (!source.updates.empty()) layer.updated = &linear;
    if (precision != Precision::kLow) continue;
    const kernels::PanelFormat& format = part.format;
    const auto takes_shorts = [&](const kernels::PanelFormat& weights) {
      return packed.meets_many_rows && kernels::suits_shorts(layer.kernels.matmul, weights);
    };
    const InputForm shorts{.rounding = Rounding::kShorts,
                           .row_bytes = kernels::short_row_bytes(format.depth)};
    if (!source.updates.empty() && takes_shorts(panel_format(*source.updates[0].down))) {
      layer.update_input = layer.share_form(shorts);
    }
    if (takes_shorts(format)) {
      part.input = layer.share_form(shorts);
    } else if (const int group = kernels::activation_group(format); group > 0) {
      part.input =
          layer.share_form({format.bounded_pairs ? Rounding::kBoundedBytes : Rounding::kBytes,
                            group, format.code, kernels::quantised_row_bytes(format.depth, group)});
    }
  }
  return layer;
}

}  // namespace

std::unique_ptr<Step> make_linear_step(const op::Linear& linear, Isa isa, Precision precision,
                                       FunctionRef<PackedMatrix(const Matrix&)> panels_of,
                                       const op::Linear* next) {
  Layer layer = make_layer(linear, isa, precision, panels_of);
  std::optional<Layer> next_layer;
  if (next != nullptr && !layer.streamed()) {
    next_layer.emplace(make_layer(*next, isa, precision, panels_of));
  }
  return make_step([layer = std::move(layer), next_layer = std::move(next_layer)](
                       const Invocation& call) { LayerPass(layer, call).run(next_layer); });
}

}  // namespace minnow::cpu
