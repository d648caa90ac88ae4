#include <algorithm>
#include <cmath>
#include <utility>

#include "base/ascii.h"
#include "base/base64.h"
#include "base/decimal.h"
#include "base/error.h"
#include "text/tokenizer/exporter_repairs.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/spelling.h"
#include "text/tokenizer/splitting_rules.h"
#include "text/tokenizer/token_roles.h"

namespace minnow::text {
namespace {

/// Walks lines, and the fields of the current one.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }

  /// Moves to the next line, which is number `index` of `count` `things`, and returns it.
  std::string_view next(std::string_view things, int64_t index, int64_t count) {
    if (rest_.empty()) {
      throw Error(ErrorCode::kBadModel,
                  "the file is truncated: it ends after {} of its {} {}; download it again", index,
                  count, things);
    }
    line_ = take_until(rest_, '\n');
    while (line_.ends_with('\r')) line_.remove_suffix(1);
    ++number_;
    return line_;
  }

  template <typename T>
  T number(std::string_view what) {
    line_.remove_prefix(std::min(line_.size(), line_.find_first_not_of(' ')));
    const std::string_view digits = take_until(line_, ' ');
    T value{};
    const char* end = digits.data() + digits.size();
    const auto parsed = from_decimal(std::to_address(digits.begin()), end, value);
    if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(value)) throw lacks(what);
    return value;
  }

  /// The next field's bytes, valid until the next call.
  std::string_view base64() {
    bytes_.clear();
    if (!append_base64_decoded(bytes_, take_until(line_, ' '))) throw lacks("a token in base64");
    return bytes_;
  }

 private:
  static std::string_view take_until(std::string_view& text, char separator) {
    const std::string_view taken = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(text.size(), taken.size() + 1));
    return taken;
  }

  [[nodiscard]] Error lacks(std::string_view what) const {
    return {ErrorCode::kBadModel, "line {} should hold {}; the file is {}", number_, what,
            rest_.empty() ? "truncated" : "damaged"};
  }

  std::string_view rest_;
  std::string_view line_;
  int64_t number_ = 0;
  std::string bytes_;
};

struct Header {
  MnnTokenizerType type = MnnTokenizerType::kPipeline;
  std::vector<TokenId> added_ids;
  std::vector<TokenId> stop_ids;
  std::vector<TokenId> prefix_ids;
};

Header read_header(Lines& lines) {
  lines.next("header lines", 0, 3);
  lines.number<int>("MNN's magic number");
  const auto type = lines.number<unsigned>("the tokenizer's type");
  if (type > static_cast<unsigned>(MnnTokenizerType::kPipeline)) {
    throw Error(ErrorCode::kUnsupported, "the tokenizer's type is {}; Minnow reads 0 to 4", type);
  }
  lines.next("header lines", 1, 3);
  const auto added = lines.number<uint32_t>("three counts");
  const auto stops = lines.number<uint32_t>("three counts");
  const auto prefixes = lines.number<uint32_t>("three counts");
  lines.next("header lines", 2, 3);
  const auto ids = [&](uint32_t count) {
    std::vector<TokenId> list;
    while (list.size() < count) list.push_back(lines.number<TokenId>("the ids that line 2 counts"));
    return list;
  };
  return {static_cast<MnnTokenizerType>(type), ids(added), ids(stops), ids(prefixes)};
}

/// Reads a tokenizer.txt from its fourth line on.
class TextReader {
 public:
  TextReader(Lines& lines, const Header& header, const TokenizerHints& hints)
      : lines_(lines), header_(header), hints_(hints) {
    lines_.next("header lines", 3, 4);
    count_ = lines_.number<uint32_t>("the number of tokens");
    out_.model.pieces.reserve(count_, lines_.rest().size());
  }

  Description read() && {
    if (header_.type == MnnTokenizerType::kSentencePiece) {
      read_sentencepiece();
    } else if (header_.type == MnnTokenizerType::kWordPiece) {
      read_wordpiece();
    } else {
      read_byte_level();
    }
    guess_special_tokens(out_);
    // The exporter stores a prefix only for SentencePiece.
    if (header_.type != MnnTokenizerType::kSentencePiece) {
      if (const TokenId bos = guess_bos(out_, hints_); bos != kNoToken) out_.prefix_ids = {bos};
    }
    return std::move(out_);
  }

 private:
  static constexpr const char* kGemmaPlaceholder = "<image_soft_token>";

  enum class PieceKind { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

  [[nodiscard]] bool tokens_left() const { return out_.model.pieces.size() < int64_t{count_}; }
  std::string_view next_token() { return lines_.next("tokens", out_.model.pieces.size(), count_); }

  /// Indexes the pieces and lists the header's added tokens, whose text `text_of` recovers.
  template <typename TextOf>
  void finish_tokens(TextOf text_of) {
    PieceTable& pieces = out_.model.pieces;
    pieces.build_index();
    std::vector<bool> listed(pieces.size());
    for (const AddedToken& token : out_.added) listed[token.id] = true;
    for (const TokenId id : header_.added_ids) {
      // Some exporters list ids that they wrote no text for.
      if (!pieces.has(id) || listed[id]) continue;
      listed[id] = true;
      out_.added.push_back({.id = id, .text = text_of(pieces[id])});
    }
  }

  static std::string as_stored(std::string_view piece) { return std::string(piece); }

  void read_merges() {
    const auto merges = lines_.number<uint32_t>("the number of merges");
    while (tokens_left()) out_.model.pieces.append(next_token());
    finish_tokens(as_stored);
    out_.model.merges.reserve(std::min<size_t>(merges, lines_.rest().size()));
    for (uint32_t index = 0; index < merges; ++index) {
      const std::string_view line = lines_.next("merges", index, merges);
      if (!line.empty() && !line.starts_with("#version:")) add_merge(out_.model, line);
    }
  }

  void read_ranks() {
    out_.model.kind = ModelKind::kScoreBpe;
    for (std::string piece; tokens_left(); piece.clear()) {
      next_token();
      append_spelt(piece, lines_.base64());
      out_.model.pieces.append(piece);
    }
    restore_byte_tokens(out_);
    finish_tokens([](std::string_view piece) {
      std::string text;
      append_unspelt(text, piece);
      return text;
    });
    restore_wide_tokens(out_, hints_);
  }

  void read_byte_level() {
    if (header_.type == MnnTokenizerType::kTiktoken) {
      read_ranks();
    } else {
      read_merges();
    }
    ByteLevelFamily family = byte_level_family(out_, hints_);
    if (family.nfc) out_.normalizer = {{.kind = NormalizerStep::Kind::kNfc}};
    out_.pre_tokenizer = std::move(family.pre_tokenizer);
    out_.model.whole_words = family.whole_words;
  }

  void read_wordpiece() {
    ModelDescription& model = out_.model;
    model.kind = ModelKind::kWordPiece;
    while (tokens_left()) {
      next_token();
      model.pieces.append(lines_.base64());
    }
    finish_tokens(as_stored);
    model.unknown = model.pieces.find("[UNK]");
    const bool cased = std::ranges::any_of(std::string_view("AEIST"), [&](const char& letter) {
      return model.pieces.find({&letter, 1}) != kNoToken;
    });
    add_bert_normalizer(out_.normalizer, {.strip_accents = !cased, .lowercase = !cased});
    out_.pre_tokenizer = {{.kind = PreTokenizerStep::Kind::kBert}};
  }

  void read_scored_piece() {
    ModelDescription& model = out_.model;
    const TokenId id = model.pieces.size();
    next_token();
    const std::string_view text = lines_.base64();
    model.scores.push_back(lines_.number<double>("a score"));
    const auto kind = static_cast<PieceKind>(lines_.number<int>("a kind of piece"));
    std::string piece;
    append_replaced(piece, text, " ", kSpaceMark);
    model.pieces.append(piece);

    const bool is_byte = byte_of_piece(text).has_value();
    model.byte_fallback |= is_byte;
    if (is_byte || kind == PieceKind::kUnused) model.reserved.push_back(id);
    if (kind == PieceKind::kUnknown) model.unknown = id;
    if (kind == PieceKind::kUnknown || kind == PieceKind::kControl) {
      out_.added.push_back({.id = id, .text = std::string(text), .special = true});
    }
  }

  /// Whether a piece reads `text`, before they are indexed.
  [[nodiscard]] bool has_piece(std::string_view text) const {
    for (TokenId id = 0; id < out_.model.pieces.size(); ++id) {
      if (out_.model.pieces[id] == text) return true;
    }
    return false;
  }

  /// For Gemma 3 the exporter counts one token more than it writes. Its first releases to do so
  /// record no model type.
  [[nodiscard]] bool at_end_of_gemma3() const {
    return out_.model.pieces.size() + 1 == int64_t{count_} && trimmed(lines_.rest()).empty() &&
           (hints_.model_type.starts_with("gemma3") || has_piece("<start_of_image>") ||
            has_piece(kGemmaPlaceholder));
  }

  /// The token that was counted is the placeholder for a picture's rows, if the file lacks that.
  void mend_count_of_gemma3() {
    out_.repairs.emplace_back("allowed for the one token that the exporter counts but leaves out");
    if (has_piece(kGemmaPlaceholder)) return;
    out_.added.push_back({.id = out_.model.pieces.size(), .text = kGemmaPlaceholder});
    out_.model.pieces.append(kGemmaPlaceholder);
    out_.model.scores.push_back(0);
  }

  void read_sentencepiece() {
    ModelDescription& model = out_.model;
    while (tokens_left() && !at_end_of_gemma3()) read_scored_piece();
    if (tokens_left()) mend_count_of_gemma3();
    finish_tokens([](std::string_view piece) {
      std::string text;
      append_replaced(text, piece, kSpaceMark, " ");
      return text;
    });
    if (model.unknown == kNoToken) model.unknown = model.pieces.find("<unk>");
    // BPE's scores are negated ranks; a unigram model's are logarithms. Without SentencePiece's own
    // file the exporter writes zeros, and then ids are the best guide to rank.
    const bool ranks =
        std::ranges::all_of(model.scores, [](double x) { return x == std::floor(x); });
    model.kind = ranks ? ModelKind::kScoreBpe : ModelKind::kUnigram;
    if (std::ranges::all_of(model.scores, [](double x) { return x == 0; })) model.scores.clear();
    apply_sentencepiece_family(out_, hints_);
  }

  Lines& lines_;
  const Header& header_;
  const TokenizerHints& hints_;
  uint32_t count_ = 0;
  Description out_;
};

}  // namespace

Description read_mnn_tokenizer(std::string_view contents, const TokenizerHints& hints) {
  Lines lines(contents);
  Header header = read_header(lines);
  const bool binary = header.type == MnnTokenizerType::kPipeline;
  Description description =
      binary ? read_mtok_body(lines.rest(), hints) : TextReader(lines, header, hints).read();
  description.stop_ids = std::move(header.stop_ids);
  if (binary || !header.prefix_ids.empty()) description.prefix_ids = std::move(header.prefix_ids);
  return description;
}

}  // namespace minnow::text
