#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "text/tokenizer/description.h"
#include "text/tokenizer/regex.h"

namespace minnow::text {

inline constexpr std::string_view kPunctuationPattern = R"([\p{P}!-/:-@\[-`{-~])";

inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// The second stage: cuts normalised text into the words that the model encodes one at a time.
class PreTokenizer {
 public:
  using WordSink = FunctionRef<void(std::string_view word)>;

  explicit PreTokenizer(const std::vector<PreTokenizerStep>& steps);

  /// `starts_input` says that nothing, not even an added token, comes before `text`.
  void split(std::string_view text, bool starts_input, WordSink sink) const {
    run_from(0, text, starts_input, sink);
  }

 private:
  struct Split {
    Regex regex;
    SplitBehavior behavior = SplitBehavior::kIsolated;
    bool invert = false;

    void run(std::string_view text, WordSink sink) const;
  };
  struct MarkSpaces {
    std::string mark;
    SpacePrefix prefix = SpacePrefix::kNever;
  };
  struct SpellBytes {};

  void add(const PreTokenizerStep& step);
  void run_from(size_t stage, std::string_view text, bool starts_input, WordSink sink) const;

  std::vector<std::variant<Split, MarkSpaces, SpellBytes>> stages_;
};

}  // namespace minnow::text
