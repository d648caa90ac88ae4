#pragma once

#include <optional>
#include <string>
#include <string_view>

// The ways in which tokenizer files write bytes.

namespace minnow::text {

/// Appends `bytes` in GPT-2's byte alphabet, which has a printable character for each byte.
void append_spelt(std::string& out, std::string_view bytes);

/// The reverse. A piece with a character outside the alphabet stands for itself.
void append_unspelt(std::string& out, std::string_view piece);

/// SentencePiece's piece for a byte, such as "<0x0A>", and the reverse.
[[nodiscard]] std::string byte_piece(unsigned char byte);
[[nodiscard]] std::optional<char> byte_of_piece(std::string_view piece);

/// Appends `text` with each `from`, which is not empty, changed to `to`.
void append_replaced(std::string& out, std::string_view text, std::string_view from,
                     std::string_view to);

}  // namespace minnow::text
