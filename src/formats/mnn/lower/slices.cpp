// The ops that cut tensors up, join them and pad them.

#include <algorithm>
#include <bit>
#include <numeric>

#include "formats/mnn/lower/idioms.h"
#include "formats/mnn/lower/lowering.h"

namespace minnow::mnn {
namespace {

// Exporters write this or more for "to the end".
constexpr int64_t kToTheEnd = 1 << 30;

Dim from_front(const Dim& index, const Dim& extent) { return index + is_less(index, 0) * extent; }

// As Python's x[start:stop:step] along one axis.
ValueId slice_clamped(GraphBuilder& builder, ValueId x, int axis, const Dim& start, const Dim& stop,
                      int64_t step) {
  if (step == 0) throw Error(ErrorCode::kBadModel, "its step is 0");
  const Dim extent = builder.extent(x, axis);
  const Dim lowest = step > 0 ? 0 : -1;
  const Dim highest = extent + lowest;
  const auto place = [&](const Dim& index) {
    if (index.is_constant() && std::abs(index.constant()) >= kToTheEnd) {
      return index.constant() > 0 ? highest : lowest;
    }
    return min(max(from_front(index, extent), lowest), highest);
  };
  const Dim first = place(start);
  const Dim distance = max(step > 0 ? place(stop) - first : first - place(stop), 0);
  const Dim count = floor_div(distance + (std::abs(step) - 1), std::abs(step));
  return builder.slice(x, axis, max(first, 0), count, step);
}

void require_count(size_t found, size_t expected, std::string_view what) {
  if (found != expected) {
    throw Error(ErrorCode::kBadModel, "it has {} {} where {} are needed", found, what, expected);
  }
}

// The entries of a StridedSlice, each for one axis.
struct SliceBounds {
  SliceBounds(const OpContext& c, int steps_input) : starts(c.offsets(1)), stops(c.offsets(2)) {
    steps = c.has_input(steps_input) ? c.constant_ints(steps_input) : std::vector(size(), 1);
    require_count(stops.size(), size(), "ends");
    require_count(steps.size(), size(), "steps");
    if (size() > 31) throw Error(ErrorCode::kBadModel, "it slices {} axes", size());
  }
  [[nodiscard]] size_t size() const { return starts.size(); }

  std::vector<Dim> starts;
  std::vector<Dim> stops;
  std::vector<int> steps;
};

ValueId slice_as_onnx(const OpContext& c) {
  const SliceBounds bounds(c, 4);
  std::vector<int> axes(bounds.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (c.has_input(3)) axes = c.constant_ints(3);
  require_count(axes.size(), bounds.size(), "axes");
  ValueId x = c.input();
  for (size_t i = 0; i < bounds.size(); ++i) {
    x = slice_clamped(c.builder, x, axes[i], bounds.starts[i], bounds.stops[i], bounds.steps[i]);
  }
  return x;
}

ValueId slice_as_tensorflow(const OpContext& c, ValueId x) {
  const auto& masks = c.parameters<schema::StridedSlice>();
  const SliceBounds bounds(c, 3);
  const int entries = static_cast<int>(bounds.size());
  int axis = 0;
  for (int i = 0; i < entries; ++i) {
    const auto has = [&](int mask) { return (mask >> i & 1) != 0; };
    if (has(masks.ellipsis_mask())) {
      const uint32_t later_new = (masks.new_axis_mask() & ((1U << entries) - 1)) >> (i + 1);
      axis = std::max(axis, c.builder.rank(x) - (entries - i - 1 - std::popcount(later_new)));
    } else if (has(masks.new_axis_mask())) {
      x = insert_axes(c.builder, x, {axis++});
    } else if (has(masks.shrink_mask())) {
      const Dim index = has(masks.begin_mask()) ? 0 : bounds.starts[i];
      x = pick(c.builder, x, axis, from_front(index, c.builder.extent(x, axis)));
    } else {
      const int64_t far_end = bounds.steps[i] > 0 ? kToTheEnd : -kToTheEnd;
      const Dim start = has(masks.begin_mask()) ? -far_end : bounds.starts[i];
      const Dim stop = has(masks.end_mask()) ? far_end : bounds.stops[i];
      x = slice_clamped(c.builder, x, axis++, start, stop, bounds.steps[i]);
    }
  }
  return x;
}

// Slicing the elements' own numbers tells which of them to replace.
ValueId assign_to_slice(const OpContext& c) {
  GraphBuilder& builder = c.builder;
  const Shape shape = builder.shape(c.input());
  const ValueId zero = builder.ints({0}, {});
  const ValueId count = builder.ints({product(shape)}, {});
  const ValueId numbers = builder.range(zero, count, builder.ints({1}, {}));
  const ValueId chosen = slice_as_tensorflow(c, builder.reshape(numbers, shape));
  const Dim chosen_count = product(builder.shape(chosen));
  ValueId updates = c.input(4);
  if (product(builder.shape(updates)) != chosen_count) {
    updates = builder.broadcast(updates, builder.shape(chosen));
  }
  updates = builder.reshape(updates, {chosen_count});
  const ValueId indices = builder.reshape(chosen, {chosen_count, 1});
  const ValueId flat = builder.reshape(c.input(), {product(shape)});
  return builder.reshape(builder.scatter_nd(flat, indices, updates), shape);
}

void lower_strided_slice(OpContext& c) {
  const int form = c.parameters<schema::StridedSlice>().from_type();
  if (form == 1) return c.add_output(slice_as_onnx(c));
  if (form != 0) throw unsupported_kind("slice form", form);
  c.add_output(c.has_input(4) ? assign_to_slice(c) : slice_as_tensorflow(c, c.input()));
}

void lower_slice_by_size(OpContext& c) {
  const std::vector<Dim> starts = c.offsets(1);
  const std::vector<Dim> sizes = c.offsets(2);
  ValueId x = c.input();
  require_count(sizes.size(), starts.size(), "sizes");
  for (int axis = 0; axis < std::ssize(starts); ++axis) {
    const Dim extent = c.builder.extent(x, axis);
    const Dim start = from_front(starts[axis], extent);
    const Dim& size = sizes[axis];
    x = c.builder.slice(x, axis, start, size + is_less(size, 0) * (extent - start - size));
  }
  c.add_output(x);
}

// One size may be -1.
std::vector<Dim> split_sizes(const OpContext& c, const Dim& extent) {
  const auto& table = c.parameters<schema::Split>();
  const std::vector<int> points = copy_of(table.points());
  std::vector<Dim> sizes(points.begin(), points.end());
  if (c.has_input(1)) return c.extents(1);
  if (table.source() == schema::Source::Caffe && !points.empty()) {
    std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
    sizes.emplace_back(-1);
  } else if (table.source() == schema::Source::Torch && points.size() == 1) {
    sizes.resize(c.output_count(), points[0]);
    sizes.back() = min(points[0], extent - Dim(points[0]) * (c.output_count() - 1));
  } else if (points.size() <= 1) {
    sizes.assign(c.output_count(), floor_div(extent, c.output_count()));
  }
  return sizes;
}

void lower_split(OpContext& c) {
  const int axis = c.parameters<schema::Split>().axis();
  const Dim extent = c.builder.extent(c.input(), axis);
  std::vector<Dim> sizes = split_sizes(c, extent);
  if (const auto open = std::ranges::find(sizes, Dim(-1)); open != sizes.end()) {
    *open = 0;
    *open = extent - std::accumulate(sizes.begin(), sizes.end(), Dim(0));
  }
  Dim start = 0;
  for (const Dim& size : sizes) {
    c.add_output(c.builder.slice(c.input(), axis, start, size));
    start = start + size;
  }
}

int axis_parameter(const OpContext& c) {
  const auto* table = c.op.parameters_as_Axis();
  return table != nullptr ? table->axis() : 0;
}

void lower_unpack(OpContext& c) {
  for (int i = 0; i < c.output_count(); ++i) {
    c.add_output(pick(c.builder, c.input(), axis_parameter(c), i));
  }
}

void lower_concat(OpContext& c) {
  std::vector<ValueId> parts = c.all_inputs();
  // An empty part need not have the others' rank or type.
  const auto is_empty = [&](ValueId part) { return product(c.builder.shape(part)) == 0; };
  if (!std::ranges::all_of(parts, is_empty)) std::erase_if(parts, is_empty);
  c.add_output(c.builder.concat(std::move(parts), axis_parameter(c)));
}

void lower_pack(OpContext& c) {
  c.add_output(stack(c.builder, c.all_inputs(), c.parameters<schema::Stack>().axis()));
}

PadMode pad_mode(const schema::Pad* table) {
  switch (table != nullptr ? table->kind() : schema::PadKind::Constant) {
    case schema::PadKind::Constant: return PadMode::kConstant;
    case schema::PadKind::Reflect: return PadMode::kReflect;
    case schema::PadKind::Symmetric: return PadMode::kSymmetric;
    case schema::PadKind::Edge: return PadMode::kEdge;
  }
  throw unsupported_kind("padding mode", table->kind());
}

void lower_pad(OpContext& c) {
  const std::vector<Dim> pairs = c.extents(1);
  ValueId x = c.input();
  const int rank = c.builder.rank(x);
  require_count(pairs.size(), 2 * static_cast<size_t>(rank), "pads");
  std::vector<Dim> before;
  std::vector<Dim> after;
  for (int axis = 0; axis < rank; ++axis) {
    before.push_back(max(pairs[2 * axis], 0));
    after.push_back(max(pairs[2 * axis + 1], 0));
    // A negative pad crops.
    const Dim start = before.back() - pairs[2 * axis];
    const Dim count = c.builder.extent(x, axis) - start - (after.back() - pairs[2 * axis + 1]);
    x = c.builder.slice(x, axis, start, count);
  }
  const bool has_fill = c.has_input(2) && product(c.builder.shape(c.input(2))) != 0;
  const ValueId fill = has_fill
                           ? c.builder.cast(c.builder.reshape(c.input(2), {}), c.builder.type(x))
                           : scalar_like(c.builder, x, 0);
  c.add_output(
      c.builder.pad(x, std::move(before), after, pad_mode(c.op.parameters_as_Pad()), fill));
}

}  // namespace

Lowering find_slice_op(schema::OpType type) {
  using enum schema::OpType;
  switch (type) {
    case StridedSlice: return lower_strided_slice;
    case SliceTf: return lower_slice_by_size;
    case Slice: return lower_split;
    case Unpack: return lower_unpack;
    case Concat: return lower_concat;
    case Pack: return lower_pack;
    case Padding: return lower_pad;
    default: return nullptr;
  }
}

}  // namespace minnow::mnn
