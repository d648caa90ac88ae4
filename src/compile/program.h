#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace minnow {

/// What compile() must know of a device.
struct Target {
  std::string name;
  /// Whether the device can run the node. Unset means every node.
  std::function<bool(const Graph&, const Node&)> supports;
  int64_t max_buffer_bytes = INT64_MAX;
  /// Whether its Linear steps apply Projection::updates. If not, those become steps of their own.
  bool applies_updates = false;
};

struct CompileOptions {
  /// Without it, each op runs by its plain implementation. Fusions only add speed.
  bool fuse = true;
  /// Preferred first. Each node goes to the first that supports it.
  std::vector<Target> targets = {{.name = "cpu"}};
};

/// Where a value's elements are.
struct Placement {
  enum class Kind : uint8_t {
    kNone,      // The value is unused.
    kInput,     // With the caller; `index` is in Graph::inputs.
    kConstant,  // With the back end; `index` is in Graph::nodes.
    kArena,     // `index` is in Program::slots.
    kDynamic,   // Its size depends on data, so it has a buffer of its own, numbered `index`.
  };
  Kind kind = Kind::kNone;
  int index = 0;
};

/// A part of the arena shared by values that are never live together.
struct Slot {
  std::vector<Dim> sizes;  // The distinct element counts of its values; it holds the largest.
};

/// A graph ready for a back end: fused, with its steps listed and its memory planned for any sizes.
struct Program {
  Graph graph;
  std::vector<int> steps;             // The nodes that do work, in order.
  std::vector<Placement> placements;  // By ValueId. A reshape shares its source's.
  std::vector<Slot> slots;
  int dynamic_buffers = 0;
  /// Why each fusion that nearly matched did not, for `minnow show`.
  std::vector<std::string> notes;

  /// Writes each slot's byte offset, aligned to 64, and returns the arena's size in bytes.
  int64_t lay_out(std::span<const int64_t> symbols, std::span<int64_t> offsets) const;
  [[nodiscard]] int64_t arena_bytes(std::span<const int64_t> symbols) const;
};

[[nodiscard]] Program compile(Graph graph, const CompileOptions& options = {});

}  // namespace minnow
