#include "engine/token_scores.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/json.h"
#include "base/utf8.h"
#include "llm/logit_scan.h"

namespace minnow::engine {
namespace {

Json score_json(const TokenScore& score) {
  return {{"token", spelling(score)},
          {"logprob", score.logprob},
          {"bytes", std::vector<uint8_t>(score.bytes.begin(), score.bytes.end())}};
}

}  // namespace

ScoredToken score_token(const text::Tokenizer& tokenizer, text::TokenId token,
                        std::span<const float> logits, int alternatives) {
  std::vector<float> weights(logits.size());
  const float top = llm::largest(logits);
  const float log_sum = std::log(llm::exponentiate(logits, top, 1, weights));
  const auto score = [&](size_t id) {
    return TokenScore{std::string(tokenizer.bytes(static_cast<text::TokenId>(id))),
                      logits[id] - top - log_sum};
  };
  ScoredToken scored{score(token)};
  if (alternatives == 0) return scored;

  std::vector<size_t> best;
  float floor = -std::numeric_limits<float>::infinity();
  llm::for_each_above(logits, floor, [&](size_t id) {
    best.insert(
        std::ranges::find_if(best, [&](size_t other) { return logits[other] < logits[id]; }), id);
    if (std::ssize(best) > alternatives) best.pop_back();
    if (std::ssize(best) == alternatives) floor = logits[best.back()];
  });
  for (const size_t id : best) scored.likeliest.push_back(score(id));
  return scored;
}

std::string spelling(const TokenScore& score) {
  if (is_valid_utf8(score.bytes)) return score.bytes;
  std::string escaped = "bytes:";
  for (const char byte : score.bytes)
    escaped += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return escaped;
}

Json scores_json(std::span<const ScoredToken> scores) {
  Json list = Json::array();
  for (const ScoredToken& token : scores) {
    Json entry = score_json(token.chosen);
    Json& likeliest = entry["top_logprobs"] = Json::array();
    for (const TokenScore& other : token.likeliest) likeliest.push_back(score_json(other));
    list.push_back(std::move(entry));
  }
  return list;
}

}  // namespace minnow::engine
