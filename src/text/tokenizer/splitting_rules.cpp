#include "text/tokenizer/splitting_rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>

#include "base/ascii.h"
#include "text/tokenizer/pre_tokenizer.h"

namespace minnow::text {
namespace {

using FamilyNames = std::initializer_list<std::string_view>;

constexpr std::string_view kContractions = R"((?i:'s|'t|'re|'ve|'m|'ll|'d))";
constexpr std::string_view kWhiteSpace = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";

/// The shape of pattern that GPT-4 brought in, which later families vary.
std::string word_pattern(std::string_view letters, std::string_view number,
                         std::string_view not_symbols = R"(\s\p{L}\p{N})") {
  return fmt::format(R"({}|[^\r\n\p{{L}}\p{{N}}]?{}+|{}| ?[^{}]+[\r\n]*|{})", kContractions,
                     letters, number, not_symbols, kWhiteSpace);
}

/// GPT-4o's shape, which also parts words where their case changes.
std::string cased_word_pattern(std::string_view suffix, std::string_view number) {
  return fmt::format(R"({0}?{1}*{2}+{3}|{0}?{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{5})",
                     R"([^\r\n\p{L}\p{N}])", R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                     R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", suffix, number, kWhiteSpace);
}

std::vector<PreTokenizerStep> splitting_at(FamilyNames patterns) {
  std::vector<PreTokenizerStep> steps;
  for (const std::string_view pattern : patterns) {
    steps.push_back({.kind = PreTokenizerStep::Kind::kSplit, .pattern = std::string(pattern)});
  }
  steps.push_back({.kind = PreTokenizerStep::Kind::kByteLevel});
  return steps;
}

ByteLevelFamily llama3() {
  return {.whole_words = true,
          .pre_tokenizer = splitting_at({word_pattern(R"(\p{L})", R"(\p{N}{1,3})")})};
}

ByteLevelFamily qwen2() {
  return {.nfc = true, .pre_tokenizer = splitting_at({word_pattern(R"(\p{L})", R"(\p{N})")})};
}

ByteLevelFamily qwen35() {
  return {.nfc = true,
          .pre_tokenizer =
              splitting_at({word_pattern(R"([\p{L}\p{M}])", R"(\p{N})", R"(\s\p{L}\p{M}\p{N})")})};
}

ByteLevelFamily gpt4o() {
  return {.whole_words = true,
          .pre_tokenizer = splitting_at(
              {cased_word_pattern(std::string(kContractions).append("?"), R"(\p{N}{1,3})")})};
}

ByteLevelFamily tekken() {
  return {.whole_words = true, .pre_tokenizer = splitting_at({cased_word_pattern("", R"(\p{N})")})};
}

ByteLevelFamily deepseek_v3() {
  const std::string words = std::string(
      R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|)");
  return {.pre_tokenizer =
              splitting_at({R"(\p{N}{1,3})", R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)",
                            words + std::string(kWhiteSpace)})};
}

/// The original lists the cased letters one by one.
ByteLevelFamily deepseek_v2() {
  return {
      .pre_tokenizer = splitting_at(
          {R"([\r\n])", R"(\s?[\p{Lu}\p{Ll}\p{Lt}]+)",
           R"(\s?[!-/:-~\x{FF01}-\x{FF0F}\x{FF1A}-\x{FF5E}\x{2018}-\x{201F}\x{3000}-\x{3002}]+)",
           R"((?<!\s)\s+$)", R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)", R"(\p{N})"})};
}

ByteLevelFamily gpt2() {
  return {.pre_tokenizer = {{.kind = PreTokenizerStep::Kind::kByteLevel, .split = true}}};
}

ByteLevelFamily starcoder() {
  ByteLevelFamily family = gpt2();
  family.pre_tokenizer.insert(family.pre_tokenizer.begin(),
                              {.kind = PreTokenizerStep::Kind::kDigits, .split = true});
  return family;
}

/// Cuts at runs of punctuation and of the `signs`, then as GPT-2 does, then at `numbers`.
ByteLevelFamily punctuation_first(std::string_view signs, FamilyNames numbers) {
  ByteLevelFamily family{.pre_tokenizer = splitting_at(numbers)};
  family.pre_tokenizer.insert(
      family.pre_tokenizer.begin(),
      {{.kind = PreTokenizerStep::Kind::kSplit, .pattern = fmt::format(R"([\p{{P}}{}]+)", signs)},
       {.kind = PreTokenizerStep::Kind::kSplit, .pattern = std::string(kGpt2Pattern)}});
  return family;
}

bool has_any(const Description& description, FamilyNames tokens) {
  return std::ranges::any_of(tokens,
                             [&](std::string_view text) { return description.has_added(text); });
}

bool type_starts_with(const TokenizerHints& hints, FamilyNames prefixes) {
  return std::ranges::any_of(
      prefixes, [&](std::string_view prefix) { return hints.model_type.starts_with(prefix); });
}

}  // namespace

// Fine-tunes add tokens of other families, above all ChatML's, so the surest signs come first.
ByteLevelFamily byte_level_family(const Description& description, const TokenizerHints& hints) {
  const auto has = [&](FamilyNames tokens) { return has_any(description, tokens); };
  const auto is = [&](FamilyNames prefixes) { return type_starts_with(hints, prefixes); };
  if (is({"qwen3_5"})) return qwen35();
  if (has({"<|begin_of_text|>", "<|start_header_id|>"})) return llama3();
  if (is({"qwen"}) || has({"<|object_ref_start|>", "<|extra_0|>"})) return qwen2();
  if (has({"<jupyter_start>", "<gh_stars>"})) return starcoder();  // SmolLM and Granite too.
  if (has({"<|channel|>", "<|/tool|>"})) return gpt4o();           // gpt-oss, Phi-4-mini.
  if (is({"glm", "chatglm", "lfm2"}) || has({"[gMASK]", "<|im_sep|>"})) return llama3();
  // Older exporters write DeepSeek's tokens in ASCII.
  if (has({"<｜place▁holder▁no▁0｜>", "<|place_holder_no_0|>", "<｜hy_begin▁of▁sentence｜>"})) {
    return deepseek_v3();
  }
  if (has({"<｜begin▁of▁sentence｜>", "<|begin_of_sentence|>"})) return deepseek_v2();
  if (has({"[INST]"})) return tekken();
  if (has({"<|im_start|>"}) && !is({"gpt", "phi"})) return qwen2();
  return gpt2();
}

std::optional<ByteLevelFamily> named_byte_level_family(std::string_view name) {
  const auto is = [&](std::string_view names) { return is_among(name, names); };
  const auto rules_of = [](ByteLevelFamily family) {
    return ByteLevelFamily{.pre_tokenizer = std::move(family.pre_tokenizer)};
  };
  if (is(" llama3 llama-v3 llama-bpe falcon3 falcon-h1 pixtral midm-2.0 lfm2 glm4 glm5 ")) {
    return llama3();
  }
  if (is(" dbrx smaug-bpe chatglm-bpe ")) return rules_of(llama3());
  if (is(" qwen2 deepseek-r1-qwen f2llmv2 ")) return qwen2();
  if (is(" stablelm2 hunyuan solar-open megrez kormo grok-2 ")) return rules_of(qwen2());
  if (is(" qwen35 ")) return qwen35();
  if (is(" gpt-4o llama4 kanana2 minimax-m2 ")) return gpt4o();
  if (is(" tekken ")) return tekken();
  if (is(" smollm starcoder refact command-r codeshell exaone minerva-7b ")) return starcoder();
  if (is(" gpt-2 phi-2 mpt olmo jais trillion granite-docling exaone4 gigachat a.x-4.0 mellum ")) {
    return gpt2();
  }
  if (is(" deepseek-v3 hunyuan-dense ")) return deepseek_v3();
  if (is(" deepseek-llm ")) return deepseek_v2();
  if (is(" deepseek-coder ")) {
    return ByteLevelFamily{
        .pre_tokenizer = splitting_at({R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)",
                                       R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)", R"(\p{N})"})};
  }
  if (is(" falcon ")) return punctuation_first("$+<=>^~|`", {"[0-9]{3}"});
  if (is(" default ")) return punctuation_first("$+<=>^~|", {R"(\p{N}+)", "[0-9]{3}"});
  return std::nullopt;
}

void add_nmt_normalizer(std::vector<NormalizerStep>& steps) {
  using enum NormalizerStep::Kind;
  steps.push_back({.kind = kNfkc});
  steps.push_back(
      {.kind = kReplaceRegex, .pattern = R"([\x01-\x08\x0B\x0E-\x1F\x7F\x{8F}\x{9F}])"});
  steps.push_back(
      {.kind = kReplaceRegex,
       .pattern = R"([\t\n\f\r\p{Z}\x{200B}\x{200C}\x{200E}\x{200F}\x{2581}\x{FEFF}\x{FFFD}])",
       .content = " "});
}

void apply_sentencepiece_family(Description& description, const TokenizerHints& hints) {
  using enum NormalizerStep::Kind;
  const std::string metaspace(kSpaceMark);
  if (description.model.kind == ModelKind::kUnigram) {  // T5 and XLM-R: the trainer's defaults.
    add_nmt_normalizer(description.normalizer);
    description.pre_tokenizer = {{.kind = PreTokenizerStep::Kind::kSplit,
                                  .pattern = " +",
                                  .behavior = SplitBehavior::kRemoved},
                                 {.kind = PreTokenizerStep::Kind::kMetaspace,
                                  .pattern = metaspace,
                                  .prefix = SpacePrefix::kAlways}};
    return;
  }
  // Gemma, InternLM2, Yi and Baichuan put no space before the text; the others do.
  if (!type_starts_with(hints, {"gemma", "internlm", "baichuan"}) &&
      !has_any(description, {"<start_of_turn>", "<|action_start|>", "<|im_sep|>"})) {
    description.normalizer.push_back({.kind = kPrepend, .content = metaspace});
  }
  description.normalizer.push_back({.kind = kReplace, .pattern = " ", .content = metaspace});
  if (description.has_added("<|placeholder1|>")) {  // Phi-3's tokens swallow the space after them.
    for (AddedToken& token : description.added) {
      token.strip_right = token.text.starts_with("<|") && token.text != "<|endoftext|>";
    }
  }
}

}  // namespace minnow::text
