#pragma once

#include <span>
#include <string>

#include "graph/graph.h"

namespace minnow {

/// Makes the named outputs hold only the rows that a caller picks, and spares the other rows every
/// op after the last one that mixes rows. Each of those outputs must have `rows`, a symbol, as its
/// outermost extent other than 1.
///
/// The graph gains a symbol, which is returned and may be 0, and an integer input of that length.
/// Both are called `name`. The input lists the wanted rows. Calls nest: pass the returned symbol to
/// thin some of those outputs further.
Dim select_rows(Graph& graph, std::span<const std::string> outputs, const Dim& rows,
                const std::string& name);

/// The first node, other than a stateful one, that does not treat the rows counted by the symbol
/// `rows` independently; or null. With none, a pass can join segments of different conversations.
[[nodiscard]] const Node* find_row_mixer(const Graph& graph, const Dim& rows);

}  // namespace minnow
