#pragma once

#include <span>
#include <string>

#include "text/tokenizer/tokenizer.h"

namespace minnow::text {

struct DecodeOptions {
  /// Takes off the space that a SentencePiece tokenizer puts before a text. Right for a chat reply;
  /// wrong for tokens that continue a raw prompt.
  bool starts_text = true;
  bool show_control = false;  // Otherwise control tokens give no text.
};

/// Turns tokens into text as they come. Every piece is whole, valid UTF-8, and the pieces join to
/// what decode() gives. Bytes that can form no character become U+FFFD.
class StreamDecoder {
 public:
  explicit StreamDecoder(Tokenizer tokenizer, DecodeOptions options = {});

  /// The text that this token completes; often empty in the middle of a character. With
  /// `shown`, it gives its text even if it is a control token.
  [[nodiscard]] std::string push(TokenId id, bool shown = false);

  /// U+FFFD if the tokens ended inside a character.
  [[nodiscard]] std::string finish();

 private:
  Tokenizer tokenizer_;
  bool show_control_;
  bool strip_space_;
  std::string pending_;
};

[[nodiscard]] std::string decode(const Tokenizer& tokenizer, std::span<const TokenId> ids,
                                 DecodeOptions options = {});

}  // namespace minnow::text
