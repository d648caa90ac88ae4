#include "text/tokenizer/pre_tokenizer.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer/spelling.h"

namespace minnow::text {
namespace {

constexpr size_t kMaxSteps = 64;       // Each is a level of recursion.
constexpr int kMaxRewritingSteps = 4;  // Each may multiply the text's length.

bool joins_previous(SplitBehavior behavior, bool previous_is_delimiter, bool is_delimiter) {
  switch (behavior) {
    case SplitBehavior::kMergedWithPrevious: return is_delimiter && !previous_is_delimiter;
    case SplitBehavior::kMergedWithNext: return previous_is_delimiter && !is_delimiter;
    case SplitBehavior::kContiguous: return previous_is_delimiter == is_delimiter;
    case SplitBehavior::kIsolated:
    case SplitBehavior::kRemoved: break;
  }
  return false;
}

}  // namespace

PreTokenizer::PreTokenizer(const std::vector<PreTokenizerStep>& steps) {
  if (steps.size() > kMaxSteps) {
    throw Error(ErrorCode::kUnsupported, "the pre-tokenizer has {} steps; the limit is {}",
                steps.size(), kMaxSteps);
  }
  const auto rewrites = [](const PreTokenizerStep& step) {
    return step.kind == PreTokenizerStep::Kind::kByteLevel ||
           step.kind == PreTokenizerStep::Kind::kMetaspace;
  };
  if (std::ranges::count_if(steps, rewrites) > kMaxRewritingSteps) {
    throw Error(ErrorCode::kUnsupported,
                "the pre-tokenizer has more than {} ByteLevel and Metaspace steps",
                kMaxRewritingSteps);
  }
  for (const PreTokenizerStep& step : steps) add(step);
}

void PreTokenizer::add(const PreTokenizerStep& step) {
  using enum PreTokenizerStep::Kind;
  const auto split_at = [&](std::string_view pattern, SplitBehavior behavior, bool invert = false) {
    stages_.emplace_back(Split{.regex = Regex(pattern), .behavior = behavior, .invert = invert});
  };
  switch (step.kind) {
    case kSplit: split_at(step.pattern, step.behavior, step.invert); break;
    case kByteLevel:
      if (step.prefix != SpacePrefix::kNever) {
        stages_.emplace_back(MarkSpaces{.mark = " ", .prefix = step.prefix});
      }
      if (step.split) split_at(kGpt2Pattern, SplitBehavior::kIsolated);
      stages_.emplace_back(SpellBytes{});
      break;
    case kMetaspace:
      if (step.pattern.size() > sizeof(char32_t)) {
        throw Error(ErrorCode::kBadModel, "the mark for a space is longer than a character");
      }
      stages_.emplace_back(MarkSpaces{.mark = step.pattern, .prefix = step.prefix});
      if (step.split) split_at(escape_regex(step.pattern), SplitBehavior::kMergedWithNext);
      break;
    case kDigits: split_at(step.split ? R"(\p{N})" : R"(\p{N}+)", SplitBehavior::kIsolated); break;
    case kBert:
      split_at(R"(\s+)", SplitBehavior::kRemoved);
      split_at(kPunctuationPattern, SplitBehavior::kIsolated);
      break;
  }
}

void PreTokenizer::Split::run(std::string_view text, WordSink sink) const {
  std::string_view word;
  bool previous_is_delimiter = false;
  regex.partition(text, [&](std::string_view part, bool is_match) {
    const bool is_delimiter = is_match != invert;
    if (!word.empty() && joins_previous(behavior, previous_is_delimiter, is_delimiter)) {
      word = {word.data(), word.size() + part.size()};
    } else {
      if (!word.empty()) sink(word);
      word = is_delimiter && behavior == SplitBehavior::kRemoved ? std::string_view() : part;
    }
    previous_is_delimiter = is_delimiter;
  });
  if (!word.empty()) sink(word);
}

void PreTokenizer::run_from(size_t stage, std::string_view text, bool starts_input,
                            WordSink sink) const {
  if (text.empty()) return;
  if (stage == stages_.size()) {
    sink(text);
    return;
  }
  if (const auto* split = std::get_if<Split>(&stages_[stage])) {
    split->run(text, [&](std::string_view word) {
      run_from(stage + 1, word, starts_input && word.data() == text.data(), sink);
    });
    return;
  }
  std::string rewritten;
  if (const auto* spaces = std::get_if<MarkSpaces>(&stages_[stage])) {
    const bool wanted = spaces->prefix == SpacePrefix::kAlways ||
                        (spaces->prefix == SpacePrefix::kFirst && starts_input);
    if (wanted && !text.starts_with(' ') && !text.starts_with(spaces->mark)) {
      rewritten = spaces->mark;
    }
    append_replaced(rewritten, text, " ", spaces->mark);
  } else {
    append_spelt(rewritten, text);
  }
  run_from(stage + 1, rewritten, starts_input, sink);
}

}  // namespace minnow::text
