// GraphBuilder's bookkeeping and sources. The shape rules are in the build_*.cpp files.

#include "graph/builder.h"

#include <algorithm>
#include <cstring>

#include "base/checked.h"
#include "graph/folding.h"

namespace minnow {

Dim GraphBuilder::extent(ValueId x, int axis) const {
  return graph_.values[x].shape[resolve_axis(axis, rank(x))];
}

int GraphBuilder::resolve_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    throw Error(ErrorCode::kBadModel, "a tensor of rank {} has no axis {}", rank, axis);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void GraphBuilder::output(std::string name, ValueId x) {
  graph_.outputs.push_back({std::move(name), x});
}

Graph GraphBuilder::finish() {
  graph_.prune();
  return std::move(graph_);
}

std::vector<ValueId> GraphBuilder::append(Node node, std::vector<Value> results) {
  node.outputs.clear();
  for (Value& result : results) {
    const bool negative = std::ranges::any_of(
        result.shape, [](const Dim& extent) { return extent.bounds().high < 0; });
    if (negative || result.rank() > kMaxRank) {
      throw Error(ErrorCode::kBadModel, "a tensor cannot have the shape {}",
                  to_string(result.shape));
    }
    result.producer = static_cast<int>(graph_.nodes.size());
    node.outputs.push_back(static_cast<ValueId>(graph_.values.size()));
    graph_.values.push_back(std::move(result));
  }
  if (node.as<op::Input>() != nullptr) graph_.inputs.push_back({node.name, node.outputs[0]});
  for (Requirement& requirement : pending_) node.requirements.push_back(std::move(requirement));
  pending_.clear();
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

ValueId GraphBuilder::emit(Op op, std::vector<ValueId> inputs, DType type, Shape shape) {
  return append({std::make_shared<const Op>(std::move(op)), std::move(inputs), {}, name_},
                {{type, std::move(shape)}})[0];
}

void GraphBuilder::require_equal(const Dim& left, const Dim& right, std::string_view what) {
  if (left == right) return;
  const Interval gap = (left - right).bounds();
  if (gap.low > 0 || gap.high < 0) {
    throw Error(ErrorCode::kBadModel, "{} is {} but should be {}", what, left.to_string(),
                right.to_string());
  }
  pending_.push_back({left, right, std::string(what)});
}

void GraphBuilder::require_shape(ValueId x, const Shape& shape, std::string_view what) {
  const Shape& found = graph_.values[x].shape;
  if (found == shape) return;
  if (found.size() != shape.size()) {
    throw Error(ErrorCode::kBadModel, "the shape of {} is {} but should be {}", what,
                to_string(found), to_string(shape));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    require_equal(found[axis], shape[axis], fmt::format("axis {} of {}", axis, what));
  }
}

void GraphBuilder::require_type(ValueId x, DType type, std::string_view what) const {
  if (this->type(x) != type) {
    throw Error(ErrorCode::kBadModel, "{} should hold {}", what,
                type == DType::kF32 ? "floats, not integers" : "integers, not floats");
  }
}

void GraphBuilder::require_rank(ValueId x, int lowest, int highest, std::string_view what) const {
  if (rank(x) < lowest || rank(x) > highest) {
    throw Error(
        ErrorCode::kBadModel, "{} has the shape {}, but its rank should be {}", what,
        to_string(shape(x)),
        lowest == highest ? std::to_string(lowest) : fmt::format("from {} to {}", lowest, highest));
  }
}

Shape GraphBuilder::broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& other = a.size() >= b.size() ? b : a;
  for (size_t back = 1; back <= other.size(); ++back) {
    Dim& extent = result[result.size() - back];
    const Dim& given = other[other.size() - back];
    if (given == extent || given == 1) continue;
    if (extent != 1 && extent.is_constant() && given.is_constant()) {
      throw Error(ErrorCode::kBadModel, "the shapes {} and {} do not broadcast", to_string(a),
                  to_string(b));
    }
    // Whether a symbolic extent is equal or 1 is left for the run to check.
    if (extent == 1 || given.is_constant()) {
      extent = given;
    } else if (!extent.is_constant()) {
      extent = max(extent, given);
    }
  }
  return result;
}

Dim GraphBuilder::symbol(std::string name, Interval bounds) {
  graph_.symbols.push_back(std::move(name));
  return Dim::symbol(static_cast<SymbolId>(graph_.symbols.size()) - 1, bounds);
}

ValueId GraphBuilder::input(std::string name, DType type, Shape shape) {
  return append({std::make_shared<const Op>(op::Input{}), {}, {}, std::move(name)},
                {{type, std::move(shape)}})[0];
}

ValueId GraphBuilder::constant(Storage storage, Shape shape, Bytes bytes) {
  const int64_t count = product(shape).constant();
  if (bytes.size() != checked_mul(count, storage_size(storage))) {
    throw Error(ErrorCode::kBadModel, "a constant of shape {} has {} bytes", to_string(shape),
                bytes.size());
  }
  if (storage == Storage::kI32 && count <= kMaxFoldedElements) {
    std::vector<int32_t> elements(count);
    if (count > 0) std::memcpy(elements.data(), bytes.data(), bytes.size());
    return ints({elements.begin(), elements.end()}, std::move(shape));
  }
  return emit(op::Constant{storage, std::move(bytes)}, {},
              storage == Storage::kI32 ? DType::kI32 : DType::kF32, std::move(shape));
}

ValueId GraphBuilder::floats(std::vector<float> elements, Shape shape) {
  return constant(Storage::kF32, std::move(shape), Bytes(std::move(elements)));
}

ValueId GraphBuilder::ints(std::vector<Dim> elements, Shape shape) {
  if (product(shape) != std::ssize(elements)) {
    throw Error(ErrorCode::kBadModel, "a constant of shape {} has {} elements", to_string(shape),
                elements.size());
  }
  return emit(op::Ints{std::move(elements)}, {}, DType::kI32, std::move(shape));
}

ValueId GraphBuilder::mask(std::vector<MaskRule> planes, Shape shape) {
  MINNOW_ASSERT(shape.size() >= 2);
  MINNOW_ASSERT(span_of(shape, 0, std::ssize(shape) - 2) == std::ssize(planes));
  return emit(op::Mask{std::move(planes)}, {}, DType::kF32, std::move(shape));
}

std::optional<std::vector<Dim>> GraphBuilder::known_ints(ValueId x) const {
  const auto* known = graph_.made_by<op::Ints>(graph_.underlying(x));
  if (known == nullptr || !std::ranges::all_of(graph_.values[x].shape, &Dim::is_constant)) {
    return std::nullopt;
  }
  return known->elements;
}

std::vector<Dim> GraphBuilder::read_ints(ValueId x, Interval bounds) {
  require_type(x, DType::kI32, "a tensor of sizes");
  if (auto known = known_ints(x)) return *std::move(known);
  const int64_t count = graph_.values[x].elements().constant();
  if (count > 4 * kMaxRank) {
    throw Error(ErrorCode::kBadModel, "a tensor of sizes has {} elements", count);
  }
  op::ReadSymbols read;
  std::vector<Dim> elements;
  for (int64_t i = 0; i < count; ++i) {
    elements.push_back(symbol(fmt::format("{}[{}]", name_, i), bounds));
    read.symbols.push_back(*elements.back().as_symbol());
  }
  append({std::make_shared<const Op>(std::move(read)), {x}, {}, name_}, {});
  return elements;
}

std::optional<MaskRule> GraphBuilder::known_mask(ValueId x) const {
  const auto* mask = graph_.made_by<op::Mask>(graph_.underlying(x));
  if (mask == nullptr || mask->planes.size() != 1) return std::nullopt;
  return mask->planes[0];
}

std::optional<ValueId> GraphBuilder::fold_moved(ValueId x, const Shape& shape,
                                                FunctionRef<int64_t(int64_t)> source) {
  if (!foldable_extents(shape)) return std::nullopt;
  const auto moved = [&]<typename T>(const std::vector<T>& known) {
    std::vector<T> elements(product(shape).constant());
    for (size_t i = 0; i < elements.size(); ++i) {
      const int64_t from = source(static_cast<int64_t>(i));
      MINNOW_ASSERT(from >= 0 && from < std::ssize(known));
      elements[i] = known[from];
    }
    return elements;
  };
  if (const auto known = known_ints(x)) return ints(moved(*known), shape);
  if (const auto known = foldable_floats(graph_, x)) return floats(moved(*known), shape);
  return std::nullopt;
}

}  // namespace minnow
