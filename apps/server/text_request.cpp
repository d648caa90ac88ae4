#include "server/text_request.h"

#include <charconv>
#include <limits>

namespace minnow::server {
namespace {

constexpr size_t kMaxStopStrings = 64;
constexpr size_t kMaxStopBytes = 1024;
constexpr float kOpenAiBan = -100;

llm::LogitBias read_logit_bias(const Field& field) {
  llm::LogitBias bias;
  if (field.object() == nullptr) return bias;
  for (const auto& entry : field.json()->items()) {
    const std::string& key = entry.key();
    llm::TokenId id = -1;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, id).ptr != end || id < 0) {
      field.refuse(fmt::format("has the key \"{:.40}\", which is not a token id", key));
    }
    const float by = field[key].number(kOpenAiBan, -kOpenAiBan).value_or(0);
    bias.emplace_back(id, by == kOpenAiBan ? llm::kBanned : by);
  }
  return bias;
}

llm::SamplingOptions read_sampling(const Field& body) {
  llm::SamplingOptions sampling{.temperature = body["temperature"].number(0, 100),
                                .top_p = body["top_p"].number(0, 1),
                                .min_p = body["min_p"].number(0, 1),
                                .repeat_penalty = body["repetition_penalty"]
                                                      .or_else(body["repeat_penalty"])
                                                      .number(0.01F, llm::kMaxPenalty),
                                .presence_penalty = body["presence_penalty"].number(-100, 100),
                                .frequency_penalty = body["frequency_penalty"].number(-100, 100),
                                .seed = body["seed"].seed(),
                                .logit_bias = read_logit_bias(body["logit_bias"])};
  // Other servers switch it off with -1.
  if (const auto top_k = body["top_k"].integer(-1, std::numeric_limits<int>::max())) {
    sampling.top_k = std::max(static_cast<int>(*top_k), 0);
  }
  return sampling;
}

}  // namespace

TextRequest read_shared_fields(const Field& body) {
  TextRequest request{.model = body["model"].text_or(""),
                      .stream = body["stream"].flag().value_or(false)};
  request.reply.sampling = read_sampling(body);
  request.reply.ignore_eos = body["ignore_eos"].flag().value_or(false);
  request.reply.thinking_budget = body["thinking_budget"].integer(0);
  const Field variables = body["chat_template_kwargs"];
  request.thinking = variables["enable_thinking"].flag();
  if (variables) {
    request.template_variables = *variables.json();
    request.template_variables.erase("enable_thinking");
  }
  return request;
}

std::vector<std::string> read_stop_strings(const Field& stop) {
  std::vector<std::string> strings;
  for (const Field& one : stop.is_text() ? std::vector{stop} : stop.items()) {
    if (strings.size() == kMaxStopStrings) {
      stop.refuse(fmt::format("has more than {} strings", kMaxStopStrings));
    }
    if (one.text().size() > kMaxStopBytes)
      one.refuse(fmt::format("is over {} bytes", kMaxStopBytes));
    strings.push_back(one.text());
  }
  return strings;
}

void read_reasoning_effort(const Field& effort, TextRequest& request) {
  const std::string word =
      effort.word({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  if (word.empty()) return;
  if (!request.thinking) request.thinking = word != "none" && word != "minimal";
  request.template_variables.emplace("reasoning_effort", word);
}

Json read_output_format(const Field& format, const Field& schema) {
  if (!format) return nullptr;
  const std::string type = format["type"].required().word({"text", "json_object", "json_schema"});
  if (type == "text") return nullptr;
  if (type == "json_object" && !schema) return {{"type", "object"}};
  return *schema.required().object();
}

void read_openai_tools(const Field& body, TextRequest& request) {
  for (const Field& tool : body["tools"].items()) {
    (void)tool["type"].word({"function"});
    const Field function = tool["function"].or_else(tool);
    request.tools.push_back(make_tool(function, function["parameters"]));
  }
  request.parallel_calls = body["parallel_tool_calls"].flag().value_or(true);
  const Field choice = body["tool_choice"];
  if (choice.is_text()) {
    const std::string word = choice.word({"auto", "none", "required"});
    if (word == "none") request.tool_choice = api::ToolChoice::kNone;
    if (word == "required") request.tool_choice = api::ToolChoice::kRequired;
  } else if (choice) {
    (void)choice["type"].word({"function"});
    request.tool_choice = api::ToolChoice::kRequired;
    request.tool_name = choice["function"].or_else(choice)["name"].text();
  }
}

Json make_tool(const Field& tool, const Field& parameters) {
  const Json none{{"type", "object"}, {"properties", Json::object()}};
  return {{"type", "function"},
          {"function",
           {{"name", tool["name"].text()},
            {"description", tool["description"].text_or("")},
            {"parameters", parameters ? *parameters.object() : none}}}};
}

Json make_tool_call(const Field& id, const Field& name, Json arguments) {
  return {{"id", id.text()},
          {"type", "function"},
          {"function", {{"name", name.text()}, {"arguments", std::move(arguments)}}}};
}

Json make_text_part(const std::string& text) { return {{"type", "text"}, {"text", text}}; }

Json make_image_part(const std::string& url) {
  return {{"type", "image_url"}, {"image_url", {{"url", url}}}};
}

}  // namespace minnow::server
