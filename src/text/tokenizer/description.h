#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/piece_table.h"

// A tokenizer as plain data: what every file format is read into. The stages and their meaning are
// those of Hugging Face's `tokenizers`.

namespace minnow::text {

/// How SentencePiece spells a space.
inline constexpr std::string_view kSpaceMark = "▁";

struct NormalizerStep {
  enum class Kind {
    kNfc,
    kNfd,
    kNfkc,
    kNfkd,
    kCharsMap,  // `content` is SentencePiece's precompiled map.
    kPrepend,
    kReplace,
    kReplaceRegex,
    kTrimLeft,
    kTrimRight,
    kLowercase,
    kDropMarks,
    // The parts of BERT's normaliser.
    kCleanControls,
    kPadChinese,
    kStripAccents,
  };

  Kind kind;
  std::string pattern;
  std::string content;
};

/// What becomes of a delimiter.
enum class SplitBehavior { kIsolated, kRemoved, kMergedWithPrevious, kMergedWithNext, kContiguous };

/// Which stretches between added tokens get a leading space if they have none.
enum class SpacePrefix { kNever, kFirst, kAlways };

struct PreTokenizerStep {
  enum class Kind {
    kSplit,      // At matches of the regex `pattern`.
    kByteLevel,  // Spells bytes in the byte alphabet; `split` first applies GPT-2's regex.
    kMetaspace,  // Writes `pattern` for each space; `split` starts a word at each.
    kDigits,     // `split` parts each digit from the next.
    kBert,
  };

  Kind kind;
  std::string pattern;
  SplitBehavior behavior = SplitBehavior::kIsolated;
  bool invert = false;
  bool split = false;
  SpacePrefix prefix = SpacePrefix::kNever;
};

enum class ModelKind {
  kMergeBpe,  // Joins the pair that comes first in `merges`.
  kScoreBpe,  // Joins the pair whose result scores highest or, with no scores, has the lowest id.
  kUnigram,
  kWordPiece,
};

struct Merge {
  TokenId left = kNoToken;
  TokenId right = kNoToken;
};

struct ModelDescription {
  ModelKind kind = ModelKind::kMergeBpe;
  PieceTable pieces;  // Indexed, and spelt as the pre-tokenizer leaves text.
  std::vector<Merge> merges;
  std::vector<double> scores;     // By id.
  std::vector<TokenId> reserved;  // Pieces that spelling them out must not give.
  TokenId unknown = kNoToken;     // Without one, unknown characters are dropped.
  bool fuse_unknown = true;
  bool byte_fallback = false;
  bool whole_words = false;  // A word that is a piece skips the merges.
  /// A byte-level vocabulary has lost the tokens that hold parts of characters, so merges start
  /// from whole characters.
  bool whole_characters = false;
  std::string continuing_prefix = "##";
  size_t longest_word = 100;  // In characters; WordPiece only.
};

struct Description {
  std::vector<NormalizerStep> normalizer;
  std::vector<PreTokenizerStep> pre_tokenizer;
  ModelDescription model;
  std::vector<AddedToken> added;
  std::vector<TokenId> stop_ids;
  std::vector<TokenId> prefix_ids;
  StoredChat chat;
  std::string settings_json;  // Of a tokenizer.json: all but the vocabulary and merges.
  std::vector<std::string> repairs;

  /// The added token that reads `text`, or kNoToken.
  [[nodiscard]] TokenId added_id(std::string_view text) const;
  [[nodiscard]] bool has_added(std::string_view text) const { return added_id(text) != kNoToken; }

  [[nodiscard]] bool is_byte_level() const;
  [[nodiscard]] bool adds_leading_space() const;

  /// One more than the highest id.
  [[nodiscard]] TokenId size() const;

  /// Throws kBadModel if an id lies outside the vocabulary.
  void check_ids() const;
};

/// Appends the merge of two pieces; throws kBadModel if one is not in the vocabulary.
void add_merge(ModelDescription& model, std::string_view left, std::string_view right);

/// The same for the form "left right".
void add_merge(ModelDescription& model, std::string_view pair);

struct BertOptions {
  bool clean = true;
  bool chinese = true;
  bool strip_accents = true;
  bool lowercase = true;
};

void add_bert_normalizer(std::vector<NormalizerStep>& steps, BertOptions options);

}  // namespace minnow::text
