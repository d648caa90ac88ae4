#include <algorithm>

#include "base/checked.h"
#include "base/memory.h"
#include "compile/passes.h"
#include "compile/rewriter.h"

namespace minnow {
namespace {

constexpr int64_t kElementBytes = 4;

// Slots are shared by comparing sizes with every symbol at this value. Any choice gives a valid
// plan.
constexpr int64_t kTypicalSymbol = 256;

bool is_constant(const Node& node) {
  const auto* ints = node.as<op::Ints>();
  return node.as<op::Constant>() != nullptr ||
         (ints != nullptr && std::ranges::all_of(ints->elements, &Dim::is_constant));
}

double typical_size(const Dim& elements, size_t symbols) {
  try {
    return static_cast<double>(elements.evaluate(std::vector(symbols, kTypicalSymbol)));
  } catch (const Error&) {
    // The typical value is out of some symbol's range.
    return static_cast<double>(elements.bounds().high);
  }
}

class SlotPool {
 public:
  SlotPool(std::vector<Slot>& slots, size_t symbols) : slots_(slots), symbols_(symbols) {}

  // The free slot that has to grow least, and of those the smallest; but a new one for a value so
  // small that it would keep a large slot from a large value.
  int take(const Dim& elements) {
    const double wanted = typical_size(elements, symbols_);
    const auto misfit = [&](int slot) {
      return std::pair(std::max(wanted - typical_[slot], 0.0), typical_[slot]);
    };
    const auto best = std::ranges::min_element(free_, {}, misfit);
    int slot = static_cast<int>(slots_.size());
    if (best != free_.end() && typical_[*best] <= 16 * wanted) {
      slot = *best;
      free_.erase(best);
    } else {
      slots_.emplace_back();
      typical_.push_back(0);
    }
    std::vector<Dim>& sizes = slots_[slot].sizes;
    if (std::ranges::find(sizes, elements) == sizes.end()) sizes.push_back(elements);
    typical_[slot] = std::max(typical_[slot], wanted);
    return slot;
  }

  void give_back(int slot) { free_.push_back(slot); }

 private:
  std::vector<Slot>& slots_;
  size_t symbols_;
  std::vector<double> typical_;
  std::vector<int> free_;
};

}  // namespace

void plan_memory(Program& program, int64_t max_buffer_bytes) {
  using Kind = Placement::Kind;
  const Graph& graph = program.graph;
  const Readers readers(graph);
  std::vector<Placement>& placements = program.placements;
  placements.assign(graph.values.size(), {});
  for (int index = 0; index < std::ssize(graph.inputs); ++index) {
    placements[graph.inputs[index].value] = {Kind::kInput, index};
  }

  SlotPool pool(program.slots, graph.symbols.size());
  std::vector<SymbolId> read_from_data;
  std::vector<std::vector<int>> freed_after(graph.nodes.size());
  const auto place = [&](ValueId value, int maker) -> Placement {
    const Dim elements = graph.values[value].elements();
    if (elements.bounds().low > max_buffer_bytes / kElementBytes) {
      throw Error(ErrorCode::kUnsupported,
                  "'{}' makes a tensor {} that is too large for one buffer",
                  graph.nodes[maker].name, to_string(graph.values[value].shape));
    }
    if (std::ranges::any_of(read_from_data, [&](SymbolId id) { return elements.depends_on(id); })) {
      return {Kind::kDynamic, program.dynamic_buffers++};
    }
    const int slot = pool.take(elements);
    // Readers are listed in order, with the caller last.
    const int last_reader = readers.of(value).empty() ? maker : readers.of(value).back();
    if (last_reader >= 0) freed_after[last_reader].push_back(slot);
    return {Kind::kArena, slot};
  };

  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (node.as<op::Reshape>() != nullptr) {
      placements[node.outputs[0]] = placements[node.inputs[0]];
    } else if (is_constant(node)) {
      placements[node.outputs[0]] = {Kind::kConstant, index};
    } else if (node.as<op::Input>() == nullptr) {
      program.steps.push_back(index);
      if (const auto* read = node.as<op::ReadSymbols>()) {
        read_from_data.insert(read_from_data.end(), read->symbols.begin(), read->symbols.end());
      }
      for (const ValueId output : node.outputs) placements[output] = place(output, index);
      for (const int slot : freed_after[index]) pool.give_back(slot);
    }
  }
}

int64_t Program::lay_out(std::span<const int64_t> symbols, std::span<int64_t> offsets) const {
  int64_t end = 0;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    int64_t elements = 0;
    for (const Dim& size : slots[slot].sizes) elements = std::max(elements, size.evaluate(symbols));
    offsets[slot] = end;
    end = checked_add(end, checked_add(checked_mul(elements, kElementBytes), kCacheLine - 1));
    end -= end % static_cast<int64_t>(kCacheLine);
  }
  return end;
}

int64_t Program::arena_bytes(std::span<const int64_t> symbols) const {
  std::vector<int64_t> offsets(slots.size());
  return lay_out(symbols, offsets);
}

}  // namespace minnow
