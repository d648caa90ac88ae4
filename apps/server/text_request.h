#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "api/structured.h"
#include "base/json.h"
#include "llm/reply.h"
#include "server/body.h"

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
  Json tools;
  Json template_variables;
  std::optional<bool> thinking;
  bool continue_final_message = false;

  Json schema;
  api::ToolChoice tool_choice = api::ToolChoice::kAuto;
  std::string tool_name;
  bool parallel_calls = true;

  llm::ReplyOptions reply;
  int choices = 1;              // For each prompt.
  std::optional<int> logprobs;  // If they are wanted: how many alternatives for each token.
};

/// Reads what every route spells alike: the model, streaming, sampling and template variables.
[[nodiscard]] TextRequest read_shared_fields(const Field& body);

/// A string or a list of them.
[[nodiscard]] std::vector<std::string> read_stop_strings(const Field& stop);

/// OpenAI's efforts only switch thinking on or off, though a template may make more of them.
void read_reasoning_effort(const Field& effort, TextRequest& request);

/// `format` has a `type`; if that is `json_schema`, the schema is `schema`. Null for plain text.
[[nodiscard]] Json read_output_format(const Field& format, const Field& schema);

/// Reads OpenAI's `tools`, `tool_choice` and `parallel_tool_calls`, flat or nested.
void read_openai_tools(const Field& body, TextRequest& request);

// Pieces of a chat.
[[nodiscard]] Json make_tool(const Field& tool, const Field& parameters);
[[nodiscard]] Json make_tool_call(const Field& id, const Field& name, Json arguments);
[[nodiscard]] Json make_text_part(const std::string& text);
[[nodiscard]] Json make_image_part(const std::string& url);

}  // namespace minnow::server
