#pragma once

#include "formats/mnn/fields.h"

namespace minnow::mnn {

/// Whether two subgraphs have the same ops on the same tensors. Only their names and the weights
/// and biases of their convolutions may differ. It allocates nothing.
[[nodiscard]] bool have_same_ops(const schema::SubGraph& a, const schema::SubGraph& b);

}  // namespace minnow::mnn
