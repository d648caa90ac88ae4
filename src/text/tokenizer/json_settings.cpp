#include <algorithm>
#include <array>
#include <utility>

#include "base/base64.h"
#include "base/json.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/spelling.h"

namespace minnow::text {
namespace {

template <typename Value, size_t kSize>
using Names = std::array<std::pair<std::string_view, Value>, kSize>;

Error unsupported(std::string_view what, std::string_view name) {
  return {ErrorCode::kUnsupported, "the {} \"{}\" is not supported", what, name};
}

template <typename Value, size_t kSize>
Value named(const Names<Value, kSize>& names, std::string_view what, std::string_view name) {
  const auto found = std::ranges::find(names, name, &std::pair<std::string_view, Value>::first);
  if (found == names.end()) throw unsupported(what, name);
  return found->second;
}

/// An absent key reads as null.
const Json& field(const Json& object, const char* key) {
  static const Json kNull;
  return object.contains(key) ? object.at(key) : kNull;
}

bool flag(const Json& object, const char* key, bool fallback) {
  return field(object, key).is_null() ? fallback : object.at(key).get<bool>();
}

std::string text(const Json& object, const char* key, std::string_view fallback = "") {
  return field(object, key).is_null() ? std::string(fallback) : object.at(key).get<std::string>();
}

/// Json's own conversion would take any float, however large.
int64_t whole_number(const Json& value) {
  if (value.is_number_integer()) return value.get<int64_t>();
  throw Error(ErrorCode::kBadModel, "a setting is malformed: {:.40} is not a whole number",
              dump_json(value));
}

NormalizerStep chars_map_step(const Json& node) {
  NormalizerStep step{.kind = NormalizerStep::Kind::kCharsMap};
  if (!append_base64_decoded(step.content, text(node, "precompiled_charsmap"))) {
    throw Error(ErrorCode::kBadModel, "the normaliser's character map is not base64");
  }
  return step;
}

void add_normalizer(const Json& node, std::vector<NormalizerStep>& steps) {
  using enum NormalizerStep::Kind;
  constexpr Names<NormalizerStep::Kind, 6> kPlain = {{{"NFC", kNfc},
                                                      {"NFD", kNfd},
                                                      {"NFKC", kNfkc},
                                                      {"NFKD", kNfkd},
                                                      {"Lowercase", kLowercase},
                                                      {"StripAccents", kDropMarks}}};
  if (node.is_null()) return;
  const std::string type = text(node, "type");
  if (type == "Sequence") {
    for (const Json& child : node.at("normalizers")) add_normalizer(child, steps);
  } else if (type == "Prepend") {
    steps.push_back({.kind = kPrepend, .content = text(node, "prepend")});
  } else if (type == "Replace") {
    const bool regex = node.at("pattern").contains("Regex");
    steps.push_back({.kind = regex ? kReplaceRegex : kReplace,
                     .pattern = text(node.at("pattern"), regex ? "Regex" : "String"),
                     .content = text(node, "content")});
  } else if (type == "Strip") {
    if (flag(node, "strip_left", true)) steps.push_back({.kind = kTrimLeft});
    if (flag(node, "strip_right", true)) steps.push_back({.kind = kTrimRight});
  } else if (type == "BertNormalizer") {
    const bool lowercase = flag(node, "lowercase", true);
    add_bert_normalizer(steps, {.clean = flag(node, "clean_text", true),
                                .chinese = flag(node, "handle_chinese_chars", true),
                                .strip_accents = flag(node, "strip_accents", lowercase),
                                .lowercase = lowercase});
  } else if (type == "Precompiled") {
    steps.push_back(chars_map_step(node));
  } else {
    steps.push_back({.kind = named(kPlain, "normaliser", type)});
  }
}

PreTokenizerStep split_step(const Json& node, std::string_view pattern,
                            std::string_view default_behavior) {
  using enum SplitBehavior;
  constexpr Names<SplitBehavior, 5> kBehaviors = {{{"Isolated", kIsolated},
                                                   {"Removed", kRemoved},
                                                   {"MergedWithPrevious", kMergedWithPrevious},
                                                   {"MergedWithNext", kMergedWithNext},
                                                   {"Contiguous", kContiguous}}};
  return {.kind = PreTokenizerStep::Kind::kSplit,
          .pattern = std::string(pattern),
          .behavior = named(kBehaviors, "split", text(node, "behavior", default_behavior)),
          .invert = flag(node, "invert", false)};
}

PreTokenizerStep pre_tokenizer_step(const Json& node) {
  using enum PreTokenizerStep::Kind;
  using enum SpacePrefix;
  constexpr Names<SpacePrefix, 3> kSchemes = {
      {{"never", kNever}, {"first", kFirst}, {"always", kAlways}}};
  const std::string type = text(node, "type");
  const bool add_space = flag(node, "add_prefix_space", true);
  if (type == "ByteLevel") {
    return {.kind = kByteLevel,
            .split = flag(node, "use_regex", true),
            .prefix = add_space ? kAlways : kNever};
  }
  if (type == "Metaspace") {
    const std::string scheme = add_space ? text(node, "prepend_scheme", "always") : "never";
    return {.kind = kMetaspace,
            .pattern = text(node, "replacement", kSpaceMark),
            .split = flag(node, "split", true),
            .prefix = named(kSchemes, "prepend scheme", scheme)};
  }
  if (type == "Split") {
    const Json& pattern = node.at("pattern");
    return split_step(node, text(pattern, "Regex", escape_regex(text(pattern, "String"))), "");
  }
  if (type == "Digits") return {.kind = kDigits, .split = flag(node, "individual_digits", false)};
  if (type == "BertPreTokenizer") return {.kind = kBert};
  if (type == "Punctuation") return split_step(node, kPunctuationPattern, "Isolated");
  if (type == "WhitespaceSplit") return split_step(node, R"(\s+)", "Removed");
  if (type != "Whitespace") throw unsupported("pre-tokenizer", type);
  return {.kind = kSplit,
          .pattern = R"([\w\x{200C}\x{200D}]+|[^\w\x{200C}\x{200D}\s]+)",
          .behavior = SplitBehavior::kRemoved,
          .invert = true};
}

void add_pre_tokenizer(const Json& node, std::vector<PreTokenizerStep>& steps) {
  if (text(node, "type") == "Sequence") {
    for (const Json& child : node.at("pretokenizers")) add_pre_tokenizer(child, steps);
  } else if (!node.is_null()) {
    steps.push_back(pre_tokenizer_step(node));
  }
}

void set_model(const Json& node, ModelDescription& model) {
  using enum ModelKind;
  constexpr Names<ModelKind, 3> kModels = {
      {{"BPE", kMergeBpe}, {"Unigram", kUnigram}, {"WordPiece", kWordPiece}}};
  // Early files do not name the type.
  const char* implied = node.contains("max_input_chars_per_word") ? "WordPiece"
                        : model.scores.empty()                    ? "BPE"
                                                                  : "Unigram";
  model.kind = named(kModels, "model", text(node, "type", implied));
  model.byte_fallback = flag(node, "byte_fallback", false);
  model.fuse_unknown = flag(node, "fuse_unk", false);
  model.whole_words = flag(node, "ignore_merges", false);
  model.continuing_prefix = text(node, "continuing_subword_prefix");
  if (const Json& longest = field(node, "max_input_chars_per_word"); !longest.is_null()) {
    model.longest_word = whole_number(longest);
  }
  model.unknown = field(node, "unk_id").is_null() ? model.pieces.find(text(node, "unk_token"))
                                                  : checked_id(whole_number(node.at("unk_id")));
  if (model.kind == kUnigram && std::ssize(model.scores) != model.pieces.size()) {
    throw Error(ErrorCode::kBadModel, "the Unigram vocabulary has no scores");
  }
  for (const char* option : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (model.kind == kMergeBpe && !text(node, option).empty()) {
      throw unsupported("BPE option", option);
    }
  }
}

AddedToken added_token(const Json& node) {
  return {.id = checked_id(whole_number(node.at("id"))),
          .text = text(node, "content"),
          .special = flag(node, "special", false),
          .strip_left = flag(node, "lstrip", false),
          .strip_right = flag(node, "rstrip", false),
          .single_word = flag(node, "single_word", false),
          .normalized = flag(node, "normalized", false)};
}

/// Adds the ids that a post-processor puts before a single text.
void add_prefix(const Json& node, std::vector<TokenId>& ids) {
  for (const Json& child : field(node, "processors")) add_prefix(child, ids);
  if (node.contains("cls")) ids.push_back(checked_id(whole_number(node.at("cls").at(1))));
  for (const Json& item : field(node, "single")) {
    if (!item.contains("SpecialToken")) break;
    const Json& token = node.at("special_tokens").at(text(item.at("SpecialToken"), "id"));
    for (const Json& id : token.at("ids")) ids.push_back(checked_id(whole_number(id)));
  }
}

}  // namespace

void apply_settings_json(std::string_view settings, Description& description) {
  const Json root = parse_json(settings, "its settings", ErrorCode::kBadModel);
  if (!field(root, "model").is_object()) {
    throw Error(ErrorCode::kBadModel,
                "this is JSON, but not a tokenizer.json: it has no \"model\"");
  }
  description = {.model = std::move(description.model),
                 .chat = std::move(description.chat),
                 .settings_json = std::string(settings)};
  try {
    set_model(root.at("model"), description.model);
    add_normalizer(field(root, "normalizer"), description.normalizer);
    add_pre_tokenizer(field(root, "pre_tokenizer"), description.pre_tokenizer);
    add_prefix(field(root, "post_processor"), description.prefix_ids);
    for (const Json& token : field(root, "added_tokens")) {
      description.added.push_back(added_token(token));
    }
  } catch (const Json::exception& error) {
    throw Error(ErrorCode::kBadModel, "a setting is malformed: {}", error.what());
  }
}

}  // namespace minnow::text
