#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "load/checkpoint/checkpoint.h"

// What a converted bundle inherits from the files that it is made from.

namespace minnow::convert {

/// Of the names, shapes and values of the tensors whose names `counts` accepts.
[[nodiscard]] uint64_t hash_weights(const load::Component& part,
                                    FunctionRef<bool(std::string_view)> counts, uint64_t seed,
                                    const CancelToken* cancel);

/// Tells one model's weights from another's. An MTP head does not count.
[[nodiscard]] uint64_t hash_model(const load::Checkpoint& checkpoint, const CancelToken* cancel);

/// The widest mode for a file made from these weights: only the owner's, unless anybody can read
/// them.
[[nodiscard]] std::filesystem::perms widest_mode(const load::Component& part);

}  // namespace minnow::convert
