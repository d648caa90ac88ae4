#pragma once

#include <map>
#include <set>

#include "compile/program.h"

namespace minnow::gpu {

/// Norms and rotations that have no step of their own, because their one reader's step does their
/// work. Each map leads from that reader, and the nodes are those of one program.
struct Folds {
  std::map<const Node*, const Node*> norms;    // Of a Linear's input.
  std::map<const Node*, const Node*> keys;     // Of an Attention that appends to its cache,
  std::map<const Node*, const Node*> queries;  // and of its queries, if by the same angles.
  std::set<const Node*> folded;

  /// Null if `reader` has none.
  [[nodiscard]] static const Node* find(const std::map<const Node*, const Node*>& among,
                                        const Node& reader) {
    const auto found = among.find(&reader);
    return found == among.end() ? nullptr : found->second;
  }
};

/// Also plans the program's memory again, since a folded op's inputs must last until its reader.
[[nodiscard]] Folds plan_folds(Program& program, int64_t max_buffer_bytes);

}  // namespace minnow::gpu
