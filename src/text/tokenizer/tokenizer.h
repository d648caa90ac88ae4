#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"

namespace minnow::text {

using TokenId = int32_t;

/// What a bundle knows and its tokenizer file may not record.
struct TokenizerHints {
  std::string model_type;     // Hugging Face's name, such as "qwen3_5"; empty if unknown.
  std::string template_text;  // All that the chat's templates may write, in any order.
};

/// A token that is matched literally before the model sees the text.
struct AddedToken {
  TokenId id = -1;
  std::string text;
  bool special = false;
  bool markup = false;      // As in Tokenizer::markup().
  bool strip_left = false;  // It swallows the white space on that side.
  bool strip_right = false;
  bool single_word = false;
  bool normalized = false;  // It is matched after normalisation.
};

/// The added tokens that a checkpoint names outside its tokenizer.json. As in transformers, one
/// that the vocabulary has keeps its id, and any other takes the next.
struct ExtraTokens {
  std::vector<AddedToken> defined;  // Their options replace those in tokenizer.json.
  /// Each is added only if no added token has its text or, where it states one, its id.
  std::vector<AddedToken> mentioned;
  TokenId limit = 0;  // A token whose id would reach this has no embedding, and is left out.
};

/// Chat settings that a tokenizer.mtok carries. Each is empty if the file lacks it.
struct StoredChat {
  std::string chat_template;
  std::string bos;
  std::string eos;
};

struct Description;

/// Turns text into the ids that Hugging Face's tokenizer gives. It is immutable, so any number of
/// threads may share one, and copies are cheap.
class Tokenizer {
 public:
  /// Reads MNN's tokenizer.txt or tokenizer.mtok, or Hugging Face's tokenizer.json, going by the
  /// contents and not the name. A damaged file throws kBadModel with its name and the reason.
  /// `extra` is only for a tokenizer.json.
  [[nodiscard]] static Tokenizer load(const std::filesystem::path& path,
                                      const TokenizerHints& hints = {},
                                      const ExtraTokens& extra = {});

  /// For a tokenizer that is part of another file. Its errors name no file.
  [[nodiscard]] static Tokenizer from(Description description, const TokenizerHints& hints);

  /// Recognises control tokens and adds no BOS. Bytes that are not UTF-8 are kept, not mended.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text) const;

  /// The same, except that a control or markup token that overlaps a literal range is ordinary
  /// text. The ranges have no other effect: merges cross their edges.
  [[nodiscard]] std::vector<TokenId> encode(const MarkedText& text) const;

  /// The bytes that a token adds to a text, which may be part of a character. A SentencePiece space
  /// is a space and a byte token is its byte. Empty for an id outside the vocabulary, since a
  /// model's logits may be wider. To stream text use StreamDecoder.
  [[nodiscard]] std::string_view bytes(TokenId id) const;

  /// The token whose bytes() are `text`; an added token wins. It scans the vocabulary.
  [[nodiscard]] std::optional<TokenId> find(std::string_view text) const;

  /// One more than the highest id.
  [[nodiscard]] int32_t size() const;

  /// Whether the token frames a conversation, as `<|im_end|>` and `<s>` do. Such a token is not
  /// recognised inside a message and is not shown in a reply. Markup that a model writes within a
  /// turn, such as `<think>` and `<tool_call>`, is not control.
  [[nodiscard]] bool is_control(TokenId id) const;

  /// The added tokens that give a turn its structure: `<think>`, `<tool_response>` and the like,
  /// and every other tag that a template writes. They are shown in a reply, but are not recognised
  /// in a literal range.
  [[nodiscard]] const std::vector<std::string>& markup() const;

  /// What goes before text that has no chat template: the BOS, if the model has one.
  [[nodiscard]] std::span<const TokenId> prefix_ids() const;

  /// The file's stop ids, then the family's other end tokens. None is repeated.
  [[nodiscard]] std::span<const TokenId> stop_ids() const;

  /// Whether encode() puts a space before the text, which decoding should take off again.
  [[nodiscard]] bool adds_leading_space() const;

  [[nodiscard]] const StoredChat& stored_chat() const;

  /// A phrase for each fault of the file's exporter that was mended.
  [[nodiscard]] const std::vector<std::string>& repairs() const;

 private:
  struct Parts;
  explicit Tokenizer(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
};

}  // namespace minnow::text
