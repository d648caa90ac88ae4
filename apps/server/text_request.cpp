#include "server/text_request.h"

#include <algorithm>
#include <limits>

#include "server/output_format.h"

namespace minnow::server {
namespace {

constexpr size_t kMaxStopStrings = 64;
constexpr size_t kMaxStopBytes = 1024;
constexpr int64_t kMostRoomForReply = 1024;

llm::LogitBias read_logit_bias(const Field& field) {
  llm::LogitBias bias;
  if (field.object() == nullptr) return bias;
  for (const auto& entry : field.json()->items()) {
    const std::string& key = entry.key();
    const std::optional<llm::TokenId> id = engine::parse_token_id(key);
    if (!id) field.refuse(fmt::format("has the key \"{:.40}\", which is not a token id", key));
    const float by = field[key].number(-engine::kMaxUserBias, engine::kMaxUserBias).value_or(0);
    bias.emplace_back(*id, engine::bias_from_user(by));
  }
  return bias;
}

/// The first of the spellings that the body has.
Field first_of(const Field& body, std::initializer_list<std::string_view> names) {
  Field found;
  for (const std::string_view name : names) found = found.or_else(body[name]);
  return found;
}

llm::SamplingOptions read_sampling(const Field& body) {
  const Field repeat = first_of(body, {"repetition_penalty", "repeat_penalty", "rep_pen"});
  llm::SamplingOptions sampling{.temperature = body["temperature"].number(0, 100),
                                .top_p = body["top_p"].number(0, 1),
                                .min_p = body["min_p"].number(0, 1),
                                .repeat_penalty = repeat.number(0.01F, llm::kMaxPenalty),
                                .presence_penalty = body["presence_penalty"].number(-100, 100),
                                .frequency_penalty = body["frequency_penalty"].number(-100, 100),
                                .seed = first_of(body, {"seed", "random_seed"}).seed(),
                                .logit_bias = read_logit_bias(body["logit_bias"])};
  if (const auto samples = body["do_sample"].flag()) {
    sampling.draws = *samples;
    if (!*samples) sampling.temperature = 0;
  }
  // Other servers switch it off with -1.
  if (const auto top_k = body["top_k"].integer(-1, std::numeric_limits<int>::max())) {
    sampling.top_k = std::max(static_cast<int>(*top_k), 0);
  }
  return sampling;
}

/// -1 means no limit.
std::optional<int64_t> read_limit(const Field& field) {
  const std::optional<int64_t> limit = field.integer(-1);
  return limit == -1 ? kNoLimit : limit;
}

// A client's library may fill in one spelling while its user gives another, so each is kept to.
std::optional<int64_t> read_max_tokens(const Field& body) {
  std::optional<int64_t> least =
      read_limit(first_of(body, {"max_completion_tokens", "max_tokens"}));
  for (const char* name : {"max_output_tokens", "max_new_tokens", "n_predict", "num_predict",
                           "max_tokens_to_sample"}) {
    if (const auto limit = read_limit(body[name])) least = std::min(*limit, least.value_or(*limit));
  }
  return least;
}

void read_stops(const Field& body, engine::ChatRequest& chat) {
  for (const char* name : {"stop", "stop_sequences", "stop_strings"}) {
    read_stop_strings(body[name], chat);
  }
  const Field ids = body["stop_token_ids"];
  chat.stop_ids = read_ids(ids.items());
  if (chat.stop_ids.size() > kMaxStopStrings) {
    ids.refuse(fmt::format("has more than {} ids", kMaxStopStrings));
  }
}

bool follows_tool_result(const Json& messages) {
  for (auto message = messages.rbegin(); message != messages.rend(); ++message) {
    const engine::Role role = engine::ChatMessage(*message).role();
    if (role == engine::Role::kTool) return true;
    if (role == engine::Role::kAssistant) return false;
  }
  return false;
}

/// Anthropic's `thinking`, or true or false.
std::optional<bool> read_thinking_mode(const Field& thinking, TextRequest& request) {
  if (!thinking.is_object()) return thinking.flag();
  thinking.check_spelling({"type", "budget_tokens"});
  if (const auto budget = read_limit(thinking["budget_tokens"])) {
    request.chat.thinking_budget = budget;
  }
  const std::string mode =
      thinking["type"].word({"enabled", "adaptive", "between_tools", "disabled"});
  if (mode.empty()) return std::nullopt;
  return mode == "between_tools" ? follows_tool_result(request.messages) : mode != "disabled";
}

/// An effort only switches thinking on or off, though a template may make more of it.
std::optional<bool> read_effort(const Field& effort, TextRequest& request) {
  const std::string word =
      effort.word({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  if (word.empty()) return std::nullopt;
  request.chat.template_variables.emplace("reasoning_effort", word);
  return word != "none" && word != "minimal";
}

// The model is still shown every tool, so that a change of the subset keeps the prompt cached.
void read_allowed_tools(const Field& allowed, TextRequest& request) {
  allowed.check_spelling({"mode", "tools"});
  const bool must_call = allowed["mode"].word({"auto", "required"}) == "required";
  std::vector<std::string>& subset = request.chat.output.allowed_tools;
  for (const Field& tool : allowed["tools"].required().items()) {
    const std::vector<std::string> names = request.tools.model_names(tool);
    if (names.empty() && names_client_tool(tool)) tool.refuse("is not among the tools");
    subset.insert(subset.end(), names.begin(), names.end());
    if (subset.size() > kMaxDeclaredTools) allowed["tools"].refuse("names too many tools");
  }
  if (must_call && subset.empty()) allowed["tools"].refuse("has no tool that this server offers");
  if (must_call) request.chat.output.tool_choice = engine::ToolChoice::kRequired;
  if (subset.empty()) request.chat.output.tool_choice = engine::ToolChoice::kNone;
}

}  // namespace

std::vector<llm::TokenId> read_ids(const std::vector<Field>& items) {
  std::vector<llm::TokenId> ids;
  ids.reserve(items.size());
  for (const Field& id : items) {
    ids.push_back(*id.required().integer(0, std::numeric_limits<llm::TokenId>::max()));
  }
  return ids;
}

void read_stop_strings(const Field& stop, engine::ChatRequest& chat) {
  for (const Field& one : stop.is_text() ? std::vector{stop} : stop.items()) {
    if (chat.stop.size() == kMaxStopStrings) {
      stop.refuse(fmt::format("has more than {} strings", kMaxStopStrings));
    }
    if (one.text().size() > kMaxStopBytes) {
      one.refuse(fmt::format("is over {} bytes", kMaxStopBytes));
    }
    chat.stop.push_back(one.text());
  }
}

int64_t room_for_prompt(const llm::Model& model, const engine::ChatRequest& chat) {
  const int64_t wanted = chat.max_tokens.value_or(model.settings().max_tokens);
  const int64_t reply = std::min({wanted, model.context() / 4, kMostRoomForReply});
  return model.context() - std::max<int64_t>(reply, 1);
}

TextRequest read_shared_fields(const Field& body) {
  TextRequest request{.model = body["model"].text_or(""),
                      .stream = body["stream"].flag().value_or(false)};
  engine::ChatRequest& chat = request.chat;
  chat.output.schema = read_answer_schema(body);
  chat.output.parallel_calls = body["parallel_tool_calls"].flag().value_or(true);
  chat.sampling = read_sampling(body);
  chat.max_tokens = read_max_tokens(body);
  chat.ignore_eos = body["ignore_eos"].flag().value_or(false);
  chat.thinking_budget = read_limit(first_of(body, {"thinking_budget", "thinking_budget_tokens",
                                                    "thinking_token_budget", "reasoning_budget"}));
  read_stops(body, chat);
  return request;
}

void read_thinking(const Field& body, TextRequest& request, const Field& later_effort) {
  const Field variables = body["chat_template_kwargs"];
  variables.check_spelling({"enable_thinking"});
  if (variables) {
    request.chat.template_variables = *variables.json();
    request.chat.template_variables.erase("enable_thinking");
  }
  const Field reasoning = body["reasoning"];
  reasoning.check_spelling({"effort", "enabled", "max_tokens"});
  const std::optional<int64_t> budget = read_limit(reasoning["max_tokens"]);
  if (budget) request.chat.thinking_budget = budget;
  const Field think = body["think"];  // Ollama's, which is a switch or an effort.
  const Field effort = later_effort.or_else(body["reasoning_effort"])
                           .or_else(reasoning["effort"])
                           .or_else(body["output_config"]["effort"])
                           .or_else(think.is_text() ? think : Field());
  for (const std::optional<bool> thinks :
       {variables["enable_thinking"].flag(), body["enable_thinking"].flag(),
        read_thinking_mode(body["thinking"], request),
        think.is_text() ? std::nullopt : think.flag(), reasoning["enabled"].flag(),
        read_effort(effort, request)}) {
    if (!request.chat.thinking) request.chat.thinking = thinks;
  }
}

void read_openai_tool_choice(const Field& body, TextRequest& request) {
  const Field choice = body["tool_choice"];
  if (choice.is_text()) {
    const std::string word = choice.word({"auto", "none", "required"});
    if (word == "none") request.chat.output.tool_choice = engine::ToolChoice::kNone;
    if (word == "required") request.chat.output.tool_choice = engine::ToolChoice::kRequired;
  } else if (choice["type"].word({"function", "custom", "allowed_tools"}) == "allowed_tools") {
    read_allowed_tools(choice["allowed_tools"].or_else(choice), request);
  } else if (choice) {
    request.chat.output.tool_choice = engine::ToolChoice::kRequired;
    request.chat.output.tool_name = request.tools.model_name(choice);
  }
}

}  // namespace minnow::server
