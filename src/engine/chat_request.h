#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/json.h"
#include "engine/messages.h"
#include "engine/scheduler.h"
#include "engine/structured.h"
#include "llm/sampling.h"

// What the command, the server and the C API each translate their own spellings into.

namespace minnow::engine {

constexpr int kMaxAlternatives = 20;  // Of ChatRequest::logprobs.
constexpr float kMaxUserBias = 100;

/// Text with no template, or exact ids.
using RawPrompt = std::variant<std::string, std::vector<llm::TokenId>>;
using RawPrompts = std::vector<RawPrompt>;

/// For requests from strangers, which must not take all the memory.
struct RequestLimits {
  /// Of all the pictures once they are scaled for the model; before that, 16 times as many.
  int64_t pixels = int64_t{1} << 48;
  /// Log probabilities, of all the choices together.
  int64_t scores = std::numeric_limits<int64_t>::max();
};

struct ChatRequest {
  std::variant<Messages, RawPrompts> input;

  // These apply only to messages.
  Json template_variables;       // An object, or null.
  std::optional<bool> thinking;  // Unset follows those variables, the settings, then the template.
  bool continue_final_message = false;
  /// The ids of earlier prompts and replies, which the rendered messages follow.
  std::vector<llm::TokenId> earlier_ids;
  /// May be null. Giving the same one for each turn of a chat saves decoding its pictures again.
  std::shared_ptr<PictureDecoder> picture_decoder;

  OutputRequest output;

  // These mean what they do in llm::ReplyOptions.
  llm::SamplingOptions sampling;
  std::optional<int64_t> max_tokens;
  bool ignore_eos = false;
  std::vector<std::string> stop;
  std::vector<llm::TokenId> stop_ids;
  std::optional<int64_t> thinking_budget;
  std::string cache_scope;

  int choices = 1;              // Replies to each prompt, with consecutive seeds.
  std::optional<int> logprobs;  // If they are wanted: how many alternatives for each token.
  bool keep_logits = false;     // Whether each Token event has its logits.
  RequestLimits limits;

  /// For tests, which script or slow a reply: it may change each job before it is queued.
  std::function<void(const llm::Model&, Job&)> adjust_job;
};

/// Nothing unless `digits` is a whole number that could be a token's id.
[[nodiscard]] std::optional<llm::TokenId> parse_token_id(std::string_view digits);

/// Users give a bias on OpenAI's scale, which runs to kMaxUserBias each way, and where the least
/// value bans the token.
[[nodiscard]] constexpr float bias_from_user(float bias) {
  return bias == -kMaxUserBias ? llm::kBanned : bias;
}

}  // namespace minnow::engine
