#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"
#include "engine/chat_model.h"
#include "server/body.h"
#include "server/tool_set.h"

// The one request that every text route comes to, and readers for the fields that they share.

namespace minnow::server {

constexpr int kMaxChoices = 64;  // Of all a request's prompts together.

struct TextRequest {
  std::string model;
  bool stream = false;
  engine::ChatRequest chat;

  // Routes build these up in the form of OpenAI's chat completions. They go into `chat` once the
  // model is known; the messages do so unless it has raw prompts.
  Json messages = Json::array();
  ToolSet tools;

  std::vector<std::string> ignored;  // Places in the body that are passed over, besides tools.
  /// May be empty. It completes the request once the model is loaded, while the body still lasts.
  std::function<void(const engine::ChatModel&)> prepare;
};

/// The items of a list of token ids.
[[nodiscard]] std::vector<llm::TokenId> read_ids(const std::vector<Field>& items);

/// A string or a list of them, which are added to the request's.
void read_stop_strings(const Field& stop, engine::ChatRequest& chat);

/// As a number of tokens for which there is no limit but the context.
constexpr int64_t kNoLimit = int64_t{1} << 40;  // It is safe to add to.

/// The longest prompt that leaves room for a reply, for a route that shortens prompts to fit.
[[nodiscard]] int64_t room_for_prompt(const llm::Model& model, const engine::ChatRequest& chat);

/// Reads what applies on every route, in each spelling that an API or another server has for it:
/// the model, streaming, sampling, limits and the answer's schema.
[[nodiscard]] TextRequest read_shared_fields(const Field& body);

/// Reads the template's variables and each switch for thinking, once the messages have been read.
/// `later_effort` is one that the history sets, which outranks the body's.
void read_thinking(const Field& body, TextRequest& request, const Field& later_effort = {});

/// Reads OpenAI's `tool_choice`, flat or nested, once the tools have been read.
void read_openai_tool_choice(const Field& body, TextRequest& request);

}  // namespace minnow::server
