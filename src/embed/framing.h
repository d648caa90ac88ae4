#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/tokenizer.h"

// From users' texts to the tokens that an encoder reads. A frame lists the model's own tokens and
// the places of the texts between them. BERT's frame for a pair is
//
//   pieces   [CLS]  first   [SEP]  second        [SEP]
//   ids      101    2054    102    1037  3869    102
//   types    0      0       0      1     1       1
//
// The texts are tokenised by themselves, so "[SEP]" typed in one is never that token.

namespace minnow::embed {

using text::TokenId;

struct FramePiece {
  enum class Kind : uint8_t { kFixed, kFirstText, kSecondText };
  Kind kind = Kind::kFixed;
  std::vector<TokenId> ids;  // Only for kFixed.
  int32_t type = 0;
};

using Frame = std::vector<FramePiece>;

/// What a model's files say of its input.
struct TextForm {
  Frame frame;       // For one text, or for a reranker's pair.
  std::string lead;  // Goes before the prompt, and is tokenised with it.
  /// If set, a pair is one text: the prompt, the query and the document, each after its label.
  std::optional<std::array<std::string, 3>> labels;
  std::map<std::string, std::string> prompts;  // By name.
  std::string default_prompt;                  // Its text, not its name.
  bool pools_prompt = true;
  bool lower_case = false;
  int64_t max_tokens = 0;  // With the frame and the prompt.
};

/// What a caller may choose. At most one of the first two is set.
struct TextOptions {
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_name;
  bool truncate = false;  // Otherwise a text that is too long is refused.
};

struct Sequence {
  std::vector<TokenId> ids;
  std::vector<int32_t> types;  // One for each id.
  int64_t first_pooled = 0;    // The tokens before this one take no part in pooling.
};

/// Frames the texts of one request. A text that is too long throws kContextFull, and any other
/// fault kInvalidArgument; both name the text's `index`.
class Framer {
 public:
  /// The tokenizer and the form must outlive it.
  Framer(const text::Tokenizer& tokenizer, const TextForm& form, const TextOptions& options);

  [[nodiscard]] Sequence text(std::string_view text, size_t index) const;
  /// Ids must come with the frame around them, which shows that they are this tokenizer's.
  [[nodiscard]] Sequence ids(std::span<const TokenId> ids, size_t index) const;
  [[nodiscard]] std::vector<Sequence> pairs(std::string_view query,
                                            std::span<const std::string> documents) const;

 private:
  /// Of a text that is far too long, only enough tokens to show that.
  [[nodiscard]] std::vector<TokenId> tokens_of(std::string_view text) const;
  [[nodiscard]] Sequence fill(std::span<const TokenId> first, std::span<const TokenId> second,
                              size_t index) const;

  const text::Tokenizer& tokenizer_;
  const TextForm& form_;
  std::string prompt_;
  bool truncate_;
  int64_t room_;                  // For the texts' tokens.
  std::vector<TokenId> opening_;  // The frame's tokens before any text,
  std::vector<TokenId> closing_;  // and all its others.
  int64_t first_pooled_ = 0;
};

}  // namespace minnow::embed
