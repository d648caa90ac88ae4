#pragma once

#include <string>
#include <string_view>

namespace minnow::text {

/// Rewrites `text` by SentencePiece's precompiled character map, as Hugging Face applies it. A
/// damaged map rewrites less; it is never read out of bounds.
[[nodiscard]] std::string apply_chars_map(std::string_view map, std::string_view text);

}  // namespace minnow::text
