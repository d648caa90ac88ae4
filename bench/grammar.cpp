// Times constrained decoding on a real vocabulary: minnow-grammar TOKENIZER_FILE

#include <algorithm>
#include <numeric>

#include "base/json.h"
#include "base/stopwatch.h"
#include "text/grammar/matcher.h"
#include "text/grammar/reply_grammar.h"

namespace minnow::text::grammar {
namespace {

constexpr std::string_view kSchema = R"({"type": "object", "properties": {
    "title": {"type": "string", "maxLength": 60}, "summary": {"type": "string"},
    "slug": {"type": "string", "pattern": "^[a-z]+(-[a-z]+)*$"},
    "day": {"type": "string", "format": "date"},
    "score": {"type": "number", "minimum": 0, "maximum": 10},
    "tags": {"type": "array", "items": {"enum": ["sea", "light", "stone"]}, "maxItems": 3},
    "extra": {"type": "object"}}})";
constexpr std::string_view kAnswer =
    R"({"title":"The lighthouse at the far end of the northern breakwater","summary":"A keeper )"
    R"(climbs the stairs each night, trims the lamp and writes down the ships that pass.",)"
    R"("slug":"the-northern-light","day":"2024-02-29","score":8.5,"tags":["sea","light"],)"
    R"("extra":{"height":31,"keepers":["Ada","Ivar"]}})";

/// Less the space that SentencePiece puts first.
std::vector<TokenId> answer_tokens(const Tokenizer& tokenizer) {
  std::vector<TokenId> tokens = tokenizer.encode(kAnswer);
  if (tokenizer.adds_leading_space()) {
    const std::optional<TokenId> rest = tokenizer.find(tokenizer.bytes(tokens[0]).substr(1));
    tokens.erase(tokens.begin());
    if (rest) tokens.insert(tokens.begin(), *rest);
  }
  return tokens;
}

void time_masks(const char* label, const std::shared_ptr<TokenGrammar>& grammar,
                const Tokenizer& tokenizer) {
  Matcher matcher(grammar);
  std::vector<float> logits;
  std::vector<double> times;
  for (const TokenId token : answer_tokens(tokenizer)) {
    logits.assign(tokenizer.size(), 0);
    const Stopwatch watch;
    matcher.mask(logits);
    matcher.advance(token);
    times.push_back(watch.seconds() * 1000);
    MINNOW_ASSERT(logits[token] == 0);
  }
  fmt::print("{}: {:.3f} ms a token, at most {:.3f}\n", label,
             std::reduce(times.begin(), times.end()) / times.size(), std::ranges::max(times));
}

void run(const Tokenizer& tokenizer) {
  const Stopwatch indexing;
  const auto index = std::make_shared<const TokenIndex>(tokenizer);
  fmt::print("index of {} tokens: {:.0f} ms\n", tokenizer.size(), indexing.seconds() * 1000);
  const Json schema = parse_json(kSchema, "schema");
  const Stopwatch compiling;
  const auto grammar = std::make_shared<TokenGrammar>(reply_grammar({.schema = &schema}), index);
  fmt::print("grammar: {:.1f} ms\n", compiling.seconds() * 1000);
  time_masks("first reply", grammar, tokenizer);
  time_masks("second reply", grammar, tokenizer);
}

}  // namespace
}  // namespace minnow::text::grammar

int main(int argc, char** argv) {
  try {
    if (argc != 2) {
      throw minnow::Error(minnow::ErrorCode::kInvalidArgument,
                          "usage: minnow-grammar TOKENIZER_FILE");
    }
    minnow::text::grammar::run(minnow::text::Tokenizer::load(argv[1]));
  } catch (const minnow::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
  return 0;
}
