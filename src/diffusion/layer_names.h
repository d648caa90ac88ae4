#pragma once

#include <map>
#include <memory>
#include <string>

#include "diffusion/bundle.h"
#include "graph/matrix.h"

namespace minnow::diffusion {

/// The transformer's matrices, by the layer_key() of their modules. An exporter keeps no names, and
/// any order, so each is known by what flows into it and where its result goes. A layer that cannot
/// be told for sure is left out, and one that the graph holds twice has two entries.
[[nodiscard]] std::multimap<std::string, std::shared_ptr<const Matrix>> name_layers(
    const Bundle& bundle);

}  // namespace minnow::diffusion
