#include "text/tokenizer/mtok_writer.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <tuple>

#include "base/files.h"
#include "base/utf8.h"
#include "text/tokenizer/mtok_format.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/unicode.h"

namespace minnow::text {
namespace {

/// No character beyond the compatibility ideographs has a decomposition.
constexpr char32_t kLastDecomposable = 0x2FA1F;

/// Writes the nearest that MNN's nodes can say, and then the exact settings for Minnow.
class MtokWriter {
 public:
  explicit MtokWriter(const Description& description) : source_(description) {}

  std::string write() && {
    write_header();
    write_sequence(NormalizerTag::kSequence, source_.normalizer);
    write_sequence(PreTokenizerTag::kSequence, source_.pre_tokenizer);
    write_model();
    write_decoder();
    put(count(source_.added));
    for (const AddedToken& token : source_.added) {
      put(token.id, token.special, token.strip_left, token.strip_right, token.text);
    }
    write_tail();
    return std::move(out_);
  }

 private:
  template <typename Range>
  static uint32_t count(const Range& range) {
    return static_cast<uint32_t>(range.size());
  }

  template <typename T>
  void put_one(const T& value) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      const std::string_view text = value;
      if (text.size() > std::numeric_limits<uint16_t>::max()) {
        throw Error(ErrorCode::kUnsupported, "a token or pattern of {} bytes is too long for MNN",
                    text.size());
      }
      put_one(static_cast<uint16_t>(text.size()));
      out_ += text;
    } else {
      out_.append(reinterpret_cast<const char*>(&value), sizeof(T));
    }
  }

  /// Numbers, tags and flags take their own size; strings get a u16 length.
  template <typename... Values>
  void put(const Values&... values) {
    (put_one(values), ...);
  }

  void write_header() {
    std::vector<TokenId> special;
    for (const AddedToken& token : source_.added) {
      if (token.special) special.push_back(token.id);
    }
    out_ = fmt::format("{} {}\n{} {} {}\n", kMnnTokenizerMagic,
                       static_cast<int>(MnnTokenizerType::kPipeline), special.size(),
                       source_.stop_ids.size(), source_.prefix_ids.size());
    for (const std::vector<TokenId>& ids : {special, source_.stop_ids, source_.prefix_ids}) {
      for (const TokenId id : ids) out_ += fmt::format("{} ", id);
    }
    out_ += '\n';
  }

  template <typename Tag, typename Step>
  void write_sequence(Tag sequence, const std::vector<Step>& steps) {
    if (steps.empty()) put(Tag::kNone);
    if (steps.size() > 1) put(sequence, count(steps));
    for (const Step& step : steps) write_step(step);
  }

  void write_table(NormalForm form) {
    std::vector<std::pair<char32_t, std::string>> rows;
    for (char32_t code = 0x80; code <= kLastDecomposable; ++code) {
      if (code >= 0xD800 && code <= 0xDFFF) continue;
      std::string character;
      append_utf8(character, code);
      std::string normal = to_normal_form(character, form);
      if (normal != character) rows.emplace_back(code, std::move(normal));
    }
    put(count(rows));
    for (const auto& [code, normal] : rows) put(code, normal);
  }

  void write_step(const NormalizerStep& step) {
    using enum NormalizerStep::Kind;
    switch (step.kind) {
      case kNfc:
      case kNfd:
      case kNfkc:
      case kNfkd:
      case kCharsMap:
        put(NormalizerTag::kTable);
        write_table({.compose = step.kind != kNfd && step.kind != kNfkd,
                     .compatibility = step.kind != kNfc && step.kind != kNfd});
        break;
      case kPrepend: put(NormalizerTag::kPrepend, step.content); break;
      case kReplace: put(NormalizerTag::kReplace, step.pattern, step.content); break;
      case kReplaceRegex:  // MNN has no such step; an empty pattern does nothing.
        put(NormalizerTag::kReplace, std::string_view(""), step.content);
        break;
      case kTrimLeft:
      case kTrimRight:
        put(NormalizerTag::kStrip, step.kind == kTrimLeft, step.kind == kTrimRight);
        break;
      case kCleanControls:
      case kPadChinese:
      case kLowercase:
        put(NormalizerTag::kBert, step.kind == kCleanControls, step.kind == kPadChinese, false,
            step.kind == kLowercase);
        break;
      case kDropMarks:
      case kStripAccents:
        put(NormalizerTag::kBertWithTable, false, false, true, false);
        write_table({});
        break;
    }
  }

  static SplitTag split_tag(SplitBehavior behavior) {
    if (behavior == SplitBehavior::kRemoved) return SplitTag::kRemoved;
    return behavior == SplitBehavior::kMergedWithPrevious ? SplitTag::kMergedWithPrevious
                                                          : SplitTag::kIsolated;
  }

  void write_step(const PreTokenizerStep& step) {
    using enum PreTokenizerStep::Kind;
    switch (step.kind) {
      case kSplit:
        put(PreTokenizerTag::kSplit, step.pattern, step.invert, split_tag(step.behavior));
        break;
      case kByteLevel: put(PreTokenizerTag::kByteLevel, step.split); break;
      case kMetaspace:
        put(PreTokenizerTag::kMetaspace, step.pattern, step.prefix != SpacePrefix::kNever);
        break;
      case kDigits: put(PreTokenizerTag::kDigits, step.split); break;
      case kBert: put(PreTokenizerTag::kBert); break;
    }
  }

  /// MNN searches the pieces and the merges by bisection, so both are sorted.
  void write_pieces() {
    const ModelDescription& model = source_.model;
    std::vector<TokenId> ids(model.pieces.size());
    std::iota(ids.begin(), ids.end(), 0);
    std::ranges::sort(ids, {}, [&](TokenId id) { return model.pieces[id]; });
    for (const TokenId id : ids) {
      put(model.pieces[id], id);
      if (model.kind == ModelKind::kUnigram) put(model.scores[id]);
    }
  }

  void write_merges() {
    std::vector<std::tuple<TokenId, TokenId, uint32_t>> rows;
    rows.reserve(source_.model.merges.size());
    for (const Merge& merge : source_.model.merges) {
      rows.emplace_back(merge.left, merge.right, count(rows));
    }
    std::ranges::sort(rows);
    for (const auto& [left, right, rank] : rows) put(left, right, rank);
  }

  void write_model() {
    const ModelDescription& model = source_.model;
    const uint32_t pieces = count(model.pieces);
    if (model.kind == ModelKind::kUnigram) {
      put(ModelTag::kUnigram, pieces, std::max(model.unknown, 0), model.byte_fallback);
    } else if (model.kind == ModelKind::kWordPiece) {
      put(ModelTag::kWordPiece, pieces,
          model.pieces.has(model.unknown) ? model.pieces[model.unknown] : std::string_view(""),
          model.continuing_prefix, static_cast<uint32_t>(model.longest_word));
    } else {
      put(ModelTag::kBpe, pieces, model.byte_fallback, /*byte_level=*/false, count(model.merges));
    }
    write_pieces();
    if (model.kind == ModelKind::kMergeBpe) write_merges();
  }

  void write_decoder() {
    constexpr std::string_view kSpace = " ";
    if (source_.is_byte_level()) {
      put(DecoderTag::kByteLevel);
    } else if (source_.model.kind == ModelKind::kWordPiece) {
      put(DecoderTag::kWordPiece, source_.model.continuing_prefix, true);
    } else {
      put(DecoderTag::kSequence, uint32_t{4}, DecoderTag::kReplace, kSpaceMark, kSpace,
          DecoderTag::kByteFallback, DecoderTag::kFuse, DecoderTag::kStrip, kSpace,
          uint32_t{source_.adds_leading_space()}, uint32_t{0});
    }
  }

  void write_tail() {
    put(count(source_.chat.chat_template));
    out_ += source_.chat.chat_template;
    put(source_.chat.eos, /*tidy_spaces=*/false, source_.chat.bos);
    put(uint16_t{0});  // No post-processor, so MNN uses the header's prefix.
    out_ += kSettingsMark;
    put(kSettingsVersion, count(source_.settings_json));
    out_ += source_.settings_json;
  }

  const Description& source_;
  std::string out_;
};

}  // namespace

void write_mtok(const std::filesystem::path& source, const TokenizerExport& settings,
                const std::filesystem::path& destination) {
  const std::string contents = read_text_file(source, kMaxTokenizerBytes);
  std::string file;
  try {
    Description description = read_tokenizer_json(contents);
    add_extra_tokens(settings.extra, description);
    description.stop_ids = settings.stop_ids;
    description.prefix_ids = settings.prefix_ids.value_or(description.prefix_ids);
    description.chat = settings.chat;
    description.check_ids();
    file = MtokWriter(description).write();
  } catch (const Error& error) {
    throw error.within(source.string());
  }
  write_file(destination, file);
}

}  // namespace minnow::text
