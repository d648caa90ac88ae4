#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <utility>

#include "base/files.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/spelling.h"
#include "text/tokenizer/token_roles.h"

namespace minnow::text {
namespace {

std::string_view space_mark(const Description& description) {
  for (const PreTokenizerStep& step : description.pre_tokenizer) {
    if (step.kind == PreTokenizerStep::Kind::kMetaspace && !step.pattern.empty()) {
      return step.pattern;
    }
  }
  return kSpaceMark;
}

/// The bytes that each token stands for.
PieceTable decode_pieces(const Description& description) {
  const ModelDescription& model = description.model;
  const bool byte_level = description.is_byte_level();
  const std::string_view space = space_mark(description);
  PieceTable decoded;
  decoded.reserve(description.size(), model.pieces.text_bytes());
  std::string bytes;
  for (TokenId id = 0; id < model.pieces.size(); ++id) {
    const std::string_view piece = model.pieces[id];
    bytes.clear();
    if (byte_level) {
      append_unspelt(bytes, piece);
    } else if (model.kind == ModelKind::kWordPiece) {
      const bool continues = piece.starts_with(model.continuing_prefix);
      bytes.append(continues ? "" : " ")
          .append(piece.substr(continues ? model.continuing_prefix.size() : 0));
    } else if (const auto byte = model.byte_fallback ? byte_of_piece(piece) : std::nullopt) {
      bytes += *byte;
    } else {
      append_replaced(bytes, piece, space, " ");
    }
    decoded.append(bytes);
  }
  for (const AddedToken& token : description.added) {
    // Gemma adds runs of spaces as tokens, spelt as SentencePiece spells them.
    bytes.clear();
    append_replaced(bytes, token.text, space, byte_level || token.special ? space : " ");
    decoded.set(token.id, bytes);
  }
  return decoded;
}

}  // namespace

struct Tokenizer::Parts {
  /// The description's control and markup tokens are settled.
  explicit Parts(Description description)
      : normalizer(description.normalizer),
        pre_tokenizer(description.pre_tokenizer),
        bytes(decode_pieces(description)),
        control(bytes.size()),
        stop_ids(complete_stop_ids(description)),
        prefix_ids(description.prefix_ids),
        adds_leading_space(description.adds_leading_space()),
        chat(description.chat),
        repairs(std::move(description.repairs)) {
    std::vector<AddedToken> raw;
    std::vector<AddedToken> normal;
    for (AddedToken& token : description.added) {
      added_ids.push_back(token.id);
      control[token.id] = token.special;
      if (token.markup) markup.push_back(token.text);
      const bool guarded = token.special || token.markup;
      if (guarded) description.model.reserved.push_back(token.id);
      // Literal ranges are places in the raw text, so guarded tokens are always matched there.
      const bool normalized = token.normalized && !guarded;
      if (normalized) token.text = normalizer.apply(token.text);
      (normalized ? normal : raw).push_back(std::move(token));
    }
    raw_tokens = AddedTokenMatcher(std::move(raw));
    normalized_tokens = AddedTokenMatcher(std::move(normal));
    model = make_model(std::move(description.model));
  }

  [[nodiscard]] std::vector<TokenId> encode(std::string_view text,
                                            std::span<const ByteRange> literal) const {
    std::vector<TokenId> ids;
    const auto encode_word = [&](std::string_view word) { model->encode(word, ids); };
    raw_tokens.split(text, literal, ids, [&](std::string_view raw) {
      const std::string normal = normalizer.apply(raw);
      normalized_tokens.split(normal, {}, ids, [&](std::string_view plain) {
        const bool starts_input = raw.data() == text.data() && plain.data() == normal.data();
        pre_tokenizer.split(plain, starts_input, encode_word);
      });
    });
    return ids;
  }

  AddedTokenMatcher raw_tokens;
  Normalizer normalizer;
  AddedTokenMatcher normalized_tokens;
  PreTokenizer pre_tokenizer;
  std::unique_ptr<const Model> model;

  PieceTable bytes;  // Not indexed.
  std::vector<bool> control;
  std::vector<TokenId> added_ids;
  std::vector<TokenId> stop_ids;
  std::vector<TokenId> prefix_ids;
  bool adds_leading_space;
  StoredChat chat;
  std::vector<std::string> repairs;
  std::vector<std::string> markup;
};

Tokenizer::Tokenizer(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

Tokenizer Tokenizer::load(const std::filesystem::path& path, const TokenizerHints& hints,
                          const ExtraTokens& extra) {
  const std::string contents = read_file(path, kMaxTokenizerBytes);
  try {
    Description description = read_description(contents, hints);
    add_extra_tokens(extra, description);
    return from(std::move(description), hints);
  } catch (const Error& error) {
    throw error.within(path.string());
  }
}

Tokenizer Tokenizer::from(Description description, const TokenizerHints& hints) {
  settle_control_tokens(description);
  settle_markup_tokens(description, hints);
  return Tokenizer(std::make_shared<const Parts>(std::move(description)));
}

std::vector<TokenId> Tokenizer::encode(std::string_view text) const {
  return parts_->encode(text, {});
}

std::vector<TokenId> Tokenizer::encode(const MarkedText& text) const {
  return parts_->encode(text.text, text.literal);
}

std::string_view Tokenizer::bytes(TokenId id) const {
  return parts_->bytes.has(id) ? parts_->bytes[id] : std::string_view();
}

std::optional<TokenId> Tokenizer::find(std::string_view text) const {
  if (text.empty()) return std::nullopt;
  for (const TokenId id : parts_->added_ids) {
    if (parts_->bytes[id] == text) return id;
  }
  // Downwards, so that a letter's own piece wins over its byte token.
  for (TokenId id = size() - 1; id >= 0; --id) {
    if (parts_->bytes[id] == text) return id;
  }
  return std::nullopt;
}

int32_t Tokenizer::size() const { return parts_->bytes.size(); }

bool Tokenizer::is_control(TokenId id) const {
  return parts_->bytes.has(id) && parts_->control[id];
}

const std::vector<std::string>& Tokenizer::markup() const { return parts_->markup; }

std::span<const TokenId> Tokenizer::prefix_ids() const { return parts_->prefix_ids; }

std::span<const TokenId> Tokenizer::stop_ids() const { return parts_->stop_ids; }

bool Tokenizer::adds_leading_space() const { return parts_->adds_leading_space; }

const StoredChat& Tokenizer::stored_chat() const { return parts_->chat; }

const std::vector<std::string>& Tokenizer::repairs() const { return parts_->repairs; }

}  // namespace minnow::text
