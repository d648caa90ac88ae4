#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/mtok_format.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/splitting_rules.h"

namespace minnow::text {
namespace {

constexpr int kMaxNesting = 16;

class MtokReader {
 public:
  explicit MtokReader(std::string_view body) : rest_(body) {}

  Description read(const TokenizerHints& hints) && {
    read_normalizer(0);
    part_ = "pre-tokenizer";
    read_pre_tokenizer(0);
    part_ = "vocabulary";
    read_model();
    part_ = "decoder";
    read_decoder(0);
    part_ = "added tokens";
    read_added_tokens();
    part_ = "chat settings";
    read_tail();
    if (rest_.starts_with(kSettingsMark)) {
      read_settings();
    } else {
      restore_lost_settings(hints);
    }
    return std::move(out_);
  }

 private:
  std::string_view bytes(size_t count) {
    if (count > rest_.size()) {
      throw Error(ErrorCode::kBadModel,
                  "the file is truncated: it ends inside its {}; download it again", part_);
    }
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename T>
  T value() {
    T result{};
    bytes(sizeof(T)).copy(reinterpret_cast<char*>(&result), sizeof(T));
    return result;
  }
  bool flag() { return value<uint8_t>() != 0; }
  uint32_t count() { return value<uint32_t>(); }
  std::string_view view() { return bytes(value<uint16_t>()); }
  std::string string() { return std::string(view()); }

  [[nodiscard]] Error damaged(std::string_view problem) const {
    return {ErrorCode::kBadModel, "the file is damaged: its {} has {}", part_, problem};
  }

  template <typename Tag>
  Tag tag(Tag last) {
    const auto found = value<Tag>();
    if (found > last) throw damaged(fmt::format("the unknown tag {}", static_cast<int>(found)));
    return found;
  }

  void read_sequence(void (MtokReader::*read_node)(int), int depth) {
    if (depth >= kMaxNesting) throw damaged("sequences nested too deeply");
    for (uint32_t left = count(); left > 0; --left) (this->*read_node)(depth + 1);
  }

  /// Skips a table of characters, and says whether it has the no-break space, as only NFKC's does.
  bool skip_table() {
    bool compatibility = false;
    for (uint32_t left = count(); left > 0; --left) {
      compatibility |= value<uint32_t>() == 0xA0;
      view();
    }
    return compatibility;
  }

  void read_normalizer(int depth) {
    using enum NormalizerStep::Kind;
    std::vector<NormalizerStep>& steps = out_.normalizer;
    switch (const NormalizerTag found = tag(NormalizerTag::kStrip)) {
      case NormalizerTag::kNone: break;
      case NormalizerTag::kNfkc: steps.push_back({.kind = kNfkc}); break;
      case NormalizerTag::kTable: steps.push_back({.kind = skip_table() ? kNfkc : kNfc}); break;
      case NormalizerTag::kPrepend: steps.push_back({.kind = kPrepend, .content = string()}); break;
      case NormalizerTag::kReplace:
        steps.push_back({.kind = kReplace, .pattern = string(), .content = string()});
        break;
      case NormalizerTag::kSequence: read_sequence(&MtokReader::read_normalizer, depth); break;
      case NormalizerTag::kBert:
      case NormalizerTag::kBertWithTable: {
        const BertOptions options{flag(), flag(), flag(), flag()};
        if (found == NormalizerTag::kBertWithTable && options.strip_accents) skip_table();
        add_bert_normalizer(steps, options);
        break;
      }
      case NormalizerTag::kStrip:
        if (flag()) steps.push_back({.kind = kTrimLeft});
        if (flag()) steps.push_back({.kind = kTrimRight});
        break;
    }
  }

  SplitBehavior split_behavior() {
    const SplitTag found = tag(SplitTag::kMergedWithPrevious);
    if (found == SplitTag::kIsolated) return SplitBehavior::kIsolated;
    return found == SplitTag::kRemoved ? SplitBehavior::kRemoved
                                       : SplitBehavior::kMergedWithPrevious;
  }

  void read_pre_tokenizer(int depth) {
    using enum PreTokenizerStep::Kind;
    std::vector<PreTokenizerStep>& steps = out_.pre_tokenizer;
    switch (tag(PreTokenizerTag::kSequence)) {
      case PreTokenizerTag::kNone: break;
      case PreTokenizerTag::kByteLevel:
        steps.push_back({.kind = kByteLevel, .split = flag()});
        break;
      case PreTokenizerTag::kDigits: steps.push_back({.kind = kDigits, .split = flag()}); break;
      case PreTokenizerTag::kMetaspace:
        steps.push_back({.kind = kMetaspace,
                         .pattern = string(),
                         .split = true,
                         .prefix = flag() ? SpacePrefix::kAlways : SpacePrefix::kNever});
        break;
      case PreTokenizerTag::kSplit:
        steps.push_back({.kind = kSplit, .pattern = string()});
        steps.back().invert = flag();
        steps.back().behavior = split_behavior();
        break;
      case PreTokenizerTag::kBert: steps.push_back({.kind = kBert}); break;
      case PreTokenizerTag::kSequence: read_sequence(&MtokReader::read_pre_tokenizer, depth); break;
    }
  }

  void read_pieces(uint32_t pieces) {
    ModelDescription& model = out_.model;
    model.pieces.reserve(pieces, rest_.size());
    for (; pieces > 0; --pieces) {
      const std::string_view piece = view();
      const TokenId id = checked_id(count());
      model.pieces.set(id, piece);
      if (model.kind != ModelKind::kUnigram) continue;
      model.scores.resize(model.pieces.size());
      model.scores[id] = value<double>();
      if (!std::isfinite(model.scores[id])) throw damaged("a score that is not a number");
    }
    model.pieces.build_index();
  }

  void read_merges(uint32_t merges) {
    part_ = "merges";
    const std::string_view rows = bytes(size_t{merges} * 3 * sizeof(uint32_t));
    out_.model.merges.resize(merges);
    for (MtokReader row(rows); !row.rest_.empty();) {
      const Merge merge{.left = row.value<TokenId>(), .right = row.value<TokenId>()};
      const uint32_t rank = row.count();
      if (rank >= merges) throw damaged("a rank beyond their count");
      out_.model.merges[rank] = merge;
    }
  }

  void read_model() {
    ModelDescription& model = out_.model;
    const ModelTag kind = tag(ModelTag::kUnigram);
    const uint32_t pieces = count();
    if (kind == ModelTag::kBpe) {
      model.byte_fallback = flag();
      if (flag()) out_.pre_tokenizer.push_back({.kind = PreTokenizerStep::Kind::kByteLevel});
      const uint32_t merges = count();
      read_pieces(pieces);
      read_merges(merges);
      if (!out_.is_byte_level()) model.unknown = model.pieces.find("<unk>");
    } else if (kind == ModelTag::kWordPiece) {
      model.kind = ModelKind::kWordPiece;
      const std::string_view unknown = view();
      model.continuing_prefix = string();
      model.longest_word = count();
      read_pieces(pieces);
      model.unknown = model.pieces.find(unknown);
    } else {
      model.kind = ModelKind::kUnigram;
      model.unknown = value<TokenId>();
      model.byte_fallback = flag();
      read_pieces(pieces);
    }
  }

  /// Decoding follows from the other stages, so all that is kept is whether it trims a space.
  void read_decoder(int depth) {
    switch (tag(DecoderTag::kSequence)) {
      case DecoderTag::kByteLevel:
      case DecoderTag::kByteFallback:
      case DecoderTag::kFuse: break;
      case DecoderTag::kMetaspace:
      case DecoderTag::kWordPiece:
        view();
        decoder_trims_ |= flag();
        break;
      case DecoderTag::kReplace:
        view();
        view();
        break;
      case DecoderTag::kStrip:
        view();
        decoder_trims_ |= count() > 0;
        count();
        break;
      case DecoderTag::kSequence: read_sequence(&MtokReader::read_decoder, depth); break;
    }
  }

  void read_added_tokens() {
    for (uint32_t left = count(); left > 0; --left) {
      AddedToken token{.id = checked_id(count())};
      token.special = flag();
      token.strip_left = flag();
      token.strip_right = flag();
      token.text = string();
      out_.added.push_back(std::move(token));
    }
  }

  /// Older exporters stop after any of these fields.
  void read_tail() {
    if (!rest_.empty()) out_.chat.chat_template = bytes(count());
    if (!rest_.empty()) out_.chat.eos = string();
    if (!rest_.empty()) flag();  // Whether to tidy the spaces of decoded text.
    if (!rest_.empty()) out_.chat.bos = string();
    if (rest_.empty()) return;
    for (auto steps = value<uint16_t>(); steps > 0; --steps) {  // The header has the prefix too.
      if (flag()) count();
    }
  }

  void read_settings() {
    part_ = "settings";
    bytes(kSettingsMark.size());
    if (const uint32_t version = count(); version != kSettingsVersion) {
      throw Error(ErrorCode::kUnsupported, "its settings have version {}; update Minnow", version);
    }
    apply_settings_json(bytes(count()), out_);
  }

  void restore_lost_settings(const TokenizerHints& hints) {
    restore_normalizer();
    if (out_.is_byte_level()) {
      const ByteLevelFamily family = byte_level_family(out_, hints);
      out_.model.whole_words = family.whole_words;
      // Exporter 3.5.0 writes NFC as no normaliser.
      if (family.nfc && out_.normalizer.empty() &&
          family.pre_tokenizer.front().pattern == out_.pre_tokenizer.front().pattern) {
        out_.normalizer = {{.kind = NormalizerStep::Kind::kNfc}};
      }
    }
    if (out_.model.kind != ModelKind::kMergeBpe || !out_.model.byte_fallback) return;
    for (PreTokenizerStep& step : out_.pre_tokenizer) {  // As in Llama 2 and Mistral.
      if (step.kind != PreTokenizerStep::Kind::kMetaspace) continue;
      step.split = false;
      const bool prefixed = decoder_trims_ && step.prefix != SpacePrefix::kNever;
      step.prefix = prefixed ? SpacePrefix::kFirst : SpacePrefix::kNever;
    }
  }

  /// The exporter writes SentencePiece's character map as NFKC, and a regex as an empty pattern.
  /// The one regex that Hugging Face's converters write squeezes spaces.
  void restore_normalizer() {
    using enum NormalizerStep::Kind;
    for (NormalizerStep& step : std::exchange(out_.normalizer, {})) {
      if (step.kind == kReplace && step.pattern.empty()) {
        step = {.kind = kReplaceRegex, .pattern = " {2,}", .content = step.content};
      }
      if (step.kind == kNfkc && out_.model.kind == ModelKind::kUnigram) {
        add_nmt_normalizer(out_.normalizer);
      } else {
        out_.normalizer.push_back(std::move(step));
      }
    }
  }

  std::string_view rest_;
  std::string_view part_ = "normaliser";  // For messages.
  bool decoder_trims_ = false;
  Description out_;
};

}  // namespace

Description read_mtok_body(std::string_view body, const TokenizerHints& hints) {
  return MtokReader(body).read(hints);
}

}  // namespace minnow::text
