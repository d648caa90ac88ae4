#pragma once

#include <cstdint>
#include <string>

#include "engine/models.h"

// A chat model's checkpoint is needed only until it has been converted. Its weights can then leave
// the download cache, if Minnow itself fetched them. The model still runs by its name, offline, and
// whatever needs the original weights downloads them again.

namespace minnow::engine {

/// Whether the cache has the model as a whole checkpoint, with its original weights.
[[nodiscard]] bool has_checkpoint(const std::string& name);

/// What drop_checkpoint() would free; 0 if it would refuse.
[[nodiscard]] int64_t spare_checkpoint_bytes(const std::string& name);

/// Converts the downloaded checkpoint if need be, checks that the conversion loads without it, and
/// only then deletes its weights. Returns their bytes. Call it only if the user has agreed. It
/// throws kInvalidArgument, saying why, for weights that must stay.
int64_t drop_checkpoint(const ModelRequest& request, const Monitor& monitor);

}  // namespace minnow::engine
