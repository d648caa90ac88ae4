#pragma once

#include <string>

#include "base/json.h"
#include "engine/chat_request.h"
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
};

/// Reads what applies on every route, in each spelling that an API or another server has for it:
/// the model, streaming, sampling, limits and the answer's schema.
[[nodiscard]] TextRequest read_shared_fields(const Field& body);

/// Reads the template's variables and each switch for thinking, once the messages have been read.
/// `later_effort` is one that the history sets, which outranks the body's.
void read_thinking(const Field& body, TextRequest& request, const Field& later_effort = {});

/// Reads OpenAI's `tool_choice`, flat or nested, once the tools have been read.
void read_openai_tool_choice(const Field& body, TextRequest& request);

}  // namespace minnow::server
