#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "llm/sampling.h"

namespace minnow::llm {

/// Limits the answer, though not the reasoning, to some language. It sees only tokens that stand,
/// never a rejected draft, so it need not be able to go back.
class TokenConstraint {
 public:
  virtual ~TokenConstraint() = default;

  /// Sets the logit of each token that may not come next to minus infinity. Stop tokens are its
  /// concern too. Allowing nothing ends the reply.
  virtual void mask(std::span<float> logits) = 0;
  virtual void advance(TokenId token) = 0;

  // These two only help a drafter.

  /// A copy that can advance over guesses. With none, guesses are not masked.
  [[nodiscard]] virtual std::unique_ptr<TokenConstraint> fork() const { return nullptr; }
  /// The text that must come next, with any optional white space in the style of `written`, which
  /// is the end of the text so far.
  [[nodiscard]] virtual std::string dictated(std::string_view /*written*/) const { return {}; }
};

/// What one token adds to a reply. The texts are whole UTF-8, and last only for the call.
struct Delta {
  std::optional<TokenId> token;  // Unset for text that was held back until the end.
  std::string_view reasoning;
  std::string_view text;
  std::span<const float> logits;  // From which the token was chosen, before any penalty or mask.
};

struct ReplyOptions {
  SamplingOptions sampling;           // Over the model's settings.
  std::optional<int64_t> max_tokens;  // Unset follows the settings. Reasoning counts too.
  bool ignore_eos = false;            // Go on past the model's end tokens, without banning them.
  std::vector<std::string> stop;      // They end the answer, and are not part of it.
  std::vector<TokenId> stop_ids;
  /// After this many tokens of reasoning, it is closed and the model must answer.
  std::optional<int64_t> thinking_budget;
  std::shared_ptr<TokenConstraint> constraint;
  bool may_call = false;  // Whether tools are on offer, so that the text keeps the tags of calls.
  /// Cached prefixes are shared only among replies of one scope, because a reuse shows in the
  /// counts and the timing, and so tells one client what another has sent.
  std::string cache_scope;
  /// The reply starts with these, whatever the model would choose: tests script replies with it.
  std::vector<TokenId> forced_ids;
  /// Called for every token, the stop token included, on the thread that runs the model.
  std::function<void(const Delta&)> on_delta;
  bool delivers_logits = true;  // If not, a Delta's are empty, and a GPU may keep them to itself.
};

enum class FinishReason : uint8_t {
  kStop,    // A stop token or a stop string.
  kLength,  // The token limit, or the end of the context.
  kCancelled,
};

/// "stop", "length" or "cancelled".
[[nodiscard]] std::string_view name_of(FinishReason reason);

struct ReplyStats {
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;     // Of the prompt, those that were not run again.
  int64_t reasoning_tokens = 0;  // Of the reply.
  int64_t drafted = 0;
  int64_t accepted = 0;
  double prefill_seconds = 0;  // Until the first token's logits, with any pictures' encoding.
  double decode_seconds = 0;   // From then on, which makes all tokens but the first.
};

struct Reply {
  std::string text;
  std::string reasoning;
  std::vector<TokenId> ids;  // A stop token is the last of them, but adds no text.
  FinishReason finish_reason = FinishReason::kLength;
  std::optional<std::string> stop_string;  // The one that ended it, if any.
  ReplyStats stats;
};

}  // namespace minnow::llm
