#pragma once

#include "load/source.h"

namespace minnow::load {

/// A safetensors checkpoint with its weights as they are stored, for scoring text. Its tower, its
/// MTP head and its generation_config.json are left out; a conversion takes those.
[[nodiscard]] std::shared_ptr<const Source> open_checkpoint(const std::filesystem::path& path,
                                                            const Monitor& monitor = {});

}  // namespace minnow::load
