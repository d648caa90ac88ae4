#pragma once

#include <filesystem>

#include "embed/encoder_parts.h"

namespace minnow::load {

/// The tokens that the `post_processor` of a tokenizer.json puts around one text or, for kRerank,
/// around a pair. Throws kBadModel if it is malformed or names an id outside `vocabulary`.
[[nodiscard]] embed::Frame read_frame(const std::filesystem::path& tokenizer_json, embed::Task task,
                                      int64_t vocabulary);

}  // namespace minnow::load
