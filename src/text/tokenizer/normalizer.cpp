#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/chars_map.h"
#include "text/tokenizer/spelling.h"
#include "text/tokenizer/unicode.h"

namespace minnow::text {
namespace {

// Steps that each lengthen the text would otherwise let a small file fill the memory.
constexpr size_t kMaxNormalizerSteps = 64;
constexpr size_t kMaxInsertedBytes = 256;
constexpr size_t kMaxGrowth = 64;  // NFKC's own is at most 11.

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<int32_t>(code));
}

constexpr auto kLower = [](char32_t code, std::string& out) {
  append_utf8(out, static_cast<char32_t>(utf8proc_tolower(static_cast<int32_t>(code))));
  if (code == U'İ') append_utf8(out, 0x307);  // The one letter whose lower case is two characters.
};

constexpr auto kWithoutMarks = [](char32_t code, std::string& out) {
  const utf8proc_category_t category = category_of(code);
  if (category < UTF8PROC_CATEGORY_MN || category > UTF8PROC_CATEGORY_ME) append_utf8(out, code);
};

constexpr auto kWithoutAccents = [](char32_t code, std::string& out) {
  if (category_of(code) != UTF8PROC_CATEGORY_MN) append_utf8(out, code);
};

constexpr auto kCleaned = [](char32_t code, std::string& out) {
  const bool control = category_of(code) >= UTF8PROC_CATEGORY_CC || code == kReplacementCharacter;
  if (control && code != '\t' && code != '\n' && code != '\r') return;
  append_utf8(out, is_white_space(code) ? U' ' : code);
};

constexpr auto kChinesePadded = [](char32_t code, std::string& out) {
  using Range = std::pair<char32_t, char32_t>;
  constexpr std::array kIdeographs = {Range{0x3400, 0x4DBF},   Range{0x4E00, 0x9FFF},
                                      Range{0xF900, 0xFAFF},   Range{0x20000, 0x2A6DF},
                                      Range{0x2A700, 0x2B81F}, Range{0x2B920, 0x2CEAF},
                                      Range{0x2F800, 0x2FA1F}};
  const bool pad = std::ranges::any_of(
      kIdeographs, [&](const Range& range) { return code >= range.first && code <= range.second; });
  if (pad) out += ' ';
  append_utf8(out, code);
  if (pad) out += ' ';
};

}  // namespace

Normalizer::Normalizer(const std::vector<NormalizerStep>& steps) {
  if (steps.size() > kMaxNormalizerSteps) {
    throw Error(ErrorCode::kUnsupported, "the normaliser has {} steps; the limit is {}",
                steps.size(), kMaxNormalizerSteps);
  }
  for (const NormalizerStep& step : steps) {
    if (step.kind != NormalizerStep::Kind::kCharsMap && step.content.size() > kMaxInsertedBytes) {
      throw Error(ErrorCode::kUnsupported, "the normaliser inserts {} bytes; the limit is {}",
                  step.content.size(), kMaxInsertedBytes);
    }
    if (step.kind == NormalizerStep::Kind::kReplace && step.pattern.empty()) continue;
    steps_.push_back({.settings = step});
    if (step.kind == NormalizerStep::Kind::kReplaceRegex) steps_.back().regex.emplace(step.pattern);
  }
}

std::string Normalizer::apply(std::string_view text) const {
  std::string out(text);
  for (const Step& step : steps_) {
    out = step.apply(out);
    if (out.size() > kMaxGrowth * text.size() + kMaxInsertedBytes) {
      throw Error(ErrorCode::kBadModel,
                  "the tokenizer's normaliser makes a text over {} times as long", kMaxGrowth);
    }
  }
  return out;
}

std::string Normalizer::Step::apply(std::string_view text) const {
  using enum NormalizerStep::Kind;
  std::string out;
  switch (settings.kind) {
    case kNfc: return to_normal_form(text, {.compose = true});
    case kNfd: return to_normal_form(text, {});
    case kNfkc: return to_normal_form(text, {.compose = true, .compatibility = true});
    case kNfkd: return to_normal_form(text, {.compatibility = true});
    case kCharsMap: return apply_chars_map(settings.content, text);
    case kPrepend:
      if (!text.empty()) out.append(settings.content).append(text);
      break;
    case kReplace: append_replaced(out, text, settings.pattern, settings.content); break;
    case kReplaceRegex:
      regex->partition(text, [&](std::string_view part, bool is_match) {
        out += is_match ? std::string_view(settings.content) : part;
      });
      break;
    case kTrimLeft: return std::string(trim_left(text));
    case kTrimRight: return std::string(trim_right(text));
    case kLowercase: return map_characters(text, kLower);
    case kDropMarks: return map_characters(text, kWithoutMarks);
    case kCleanControls: return map_characters(text, kCleaned);
    case kPadChinese: return map_characters(text, kChinesePadded);
    case kStripAccents: return map_characters(to_normal_form(text, {}), kWithoutAccents);
  }
  return out;
}

}  // namespace minnow::text
