#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json.h"
#include "engine/structured.h"
#include "llm/reply.h"
#include "server/body.h"
#include "server/tool_set.h"

// The one request that every text route comes to, and readers for the fields that they share.

namespace minnow::server {

constexpr int kMaxChoices = 64;  // Of all a request's prompts together.
constexpr int kMaxAlternatives = 20;

/// Text with no template, or exact ids.
using RawPrompt = std::variant<std::string, std::vector<llm::TokenId>>;

struct TextRequest {
  std::string model;
  bool stream = false;

  // Either raw prompts, or a chat in the form of OpenAI's chat completions.
  std::vector<RawPrompt> prompts;
  Json messages = Json::array();
  ToolSet tools;
  Json template_variables;
  std::optional<bool> thinking;
  bool continue_final_message = false;

  Json schema;
  engine::ToolChoice tool_choice = engine::ToolChoice::kAuto;
  std::string tool_name;
  std::vector<std::string> allowed_tools;  // If not empty, no other may be called.
  bool parallel_calls = true;

  llm::ReplyOptions reply;
  int choices = 1;              // For each prompt.
  std::optional<int> logprobs;  // If they are wanted: how many alternatives for each token.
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
