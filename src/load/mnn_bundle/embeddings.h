#pragma once

#include <cstdint>
#include <memory>

#include "graph/graph.h"
#include "llm/decoder.h"
#include "load/mnn_bundle/bundle.h"

namespace minnow::load {

/// Whether the bundle takes its embeddings from the graph's output matrix.
[[nodiscard]] bool ties_embeddings(const Bundle& bundle);

/// The table [vocabulary, width] of a bundle: the decoder's own output matrix if the two are tied,
/// or else a file of bfloat16 or quantised rows. Throws kBadModel, naming the file, if it does not
/// fit the decoder.
[[nodiscard]] std::shared_ptr<const Matrix> open_embeddings(const Bundle& bundle,
                                                            const Graph& decoder,
                                                            const llm::Architecture& architecture);

/// The second table, for a decoder that takes `ple_embeddings`; null for any other.
[[nodiscard]] std::shared_ptr<const Matrix> open_layer_embeddings(const Bundle& bundle,
                                                                  const Graph& decoder);

}  // namespace minnow::load
