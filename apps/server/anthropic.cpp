// Anthropic's Messages API.

#include "server/answer.h"

namespace minnow::server {
namespace {

Json read_image_block(const Field& block) {
  const Field source = block["source"].required();
  if (source["type"].required().word({"base64", "url"}) == "url") {
    return make_image_part(source["url"].text());
  }
  return make_image_part("data:image/*;base64," + source["data"].text());
}

/// A string, or text and image blocks.
Json read_plain_content(const Field& content) {
  if (!content.is_list()) return content.text_or("");
  Json parts = Json::array();
  for (const Field& block : content.items()) {
    const bool image = block["type"].required().word({"text", "image"}) == "image";
    parts.push_back(image ? read_image_block(block) : make_text_part(block["text"].text()));
  }
  return parts;
}

// A tool's result becomes a message of its own, before the rest of the user's turn.
void read_anthropic_message(const Field& message, Json& messages) {
  const std::string role = message["role"].required().word({"user", "assistant", "system"});
  const Field content = message["content"];
  Json turn{{"role", role}, {"content", content.is_list() ? Json::array() : Json(content.text())}};
  bool has_results = false;
  for (const Field& block : content.is_list() ? content.items() : std::vector<Field>()) {
    const std::string type = block["type"].required().word(
        {"text", "image", "tool_use", "tool_result", "thinking", "redacted_thinking"});
    if (type == "text") turn["content"].push_back(make_text_part(block["text"].text()));
    if (type == "image") turn["content"].push_back(read_image_block(block));
    if (type == "thinking") turn["reasoning_content"] = block["thinking"].text();
    if (type == "tool_use") {
      turn["tool_calls"].push_back(
          make_tool_call(block["id"], block["name"], *block["input"].required().object()));
    }
    if (type == "tool_result") {
      has_results = true;
      messages.push_back({{"role", "tool"},
                          {"tool_call_id", block["tool_use_id"].text()},
                          {"content", read_plain_content(block["content"])}});
    }
  }
  if (!has_results || !turn["content"].empty()) messages.push_back(std::move(turn));
}

void read_anthropic_tools(const Field& body, TextRequest& request) {
  for (const Field& tool : body["tools"].items()) {
    (void)tool["type"].word({"custom"});
    request.tools.push_back(make_tool(tool, tool["input_schema"]));
  }
  const Field choice = body["tool_choice"];
  if (!choice) return;
  const std::string type = choice["type"].required().word({"auto", "any", "tool", "none"});
  if (type == "none") request.tool_choice = api::ToolChoice::kNone;
  if (type == "any" || type == "tool") request.tool_choice = api::ToolChoice::kRequired;
  if (type == "tool") request.tool_name = choice["name"].text();
  request.parallel_calls = !choice["disable_parallel_tool_use"].flag().value_or(false);
}

TextRequest read_anthropic_request(const Field& body) {
  TextRequest request = read_shared_fields(body);
  if (Json system = read_plain_content(body["system"]); !system.empty() && system != Json("")) {
    request.messages.push_back({{"role", "system"}, {"content", std::move(system)}});
  }
  for (const Field& message : body["messages"].some_items()) {
    read_anthropic_message(message, request.messages);
  }
  const Json& last = request.messages.back();
  request.continue_final_message = last["role"] == "assistant" && !last.contains("tool_calls");
  request.reply.max_tokens = body["max_tokens"].integer(0);
  request.reply.stop = read_stop_strings(body["stop_sequences"]);
  read_anthropic_tools(body, request);

  // Unless they ask for thinking, these clients take the first block to be the text.
  const std::string mode = body["thinking"]["type"].word({"enabled", "adaptive", "disabled"});
  if (!request.thinking) request.thinking = !mode.empty() && mode != "disabled";
  if (const auto budget = body["thinking"]["budget_tokens"].integer(0)) {
    request.reply.thinking_budget = budget;
  }
  const Field format = body["output_config"]["format"].or_else(body["output_format"]);
  request.schema = read_output_format(format, format["schema"]);
  return request;
}

class MessageFormat final : public AnswerFormat {
 public:
  explicit MessageFormat(Call& call) : call_(call) {}

  void begin(const Answer& answer) override {
    call_.send({{"type", "message_start"}, {"message", outline(answer)}});
  }

  void open_block(const Answer& /*answer*/, const Choice& choice) override {
    send("content_block_start", choice, {{"content_block", block_json(choice.blocks.back())}});
  }

  void extend_block(const Answer& /*answer*/, const Choice& choice, std::string_view text,
                    Scores /*scores*/) override {
    const Block::Kind kind = choice.blocks.back().kind;
    Json delta{{"type", "input_json_delta"}, {"partial_json", text}};
    if (kind == Block::Kind::kText) delta = {{"type", "text_delta"}, {"text", text}};
    if (kind == Block::Kind::kReasoning) delta = {{"type", "thinking_delta"}, {"thinking", text}};
    send("content_block_delta", choice, {{"delta", std::move(delta)}});
  }

  void close_block(const Answer& /*answer*/, const Choice& choice) override {
    send("content_block_stop", choice, Json::object());
  }

  void end(const Answer& answer) override {
    call_.send({{"type", "message_delta"},
                {"delta", ending_json(answer.choices[0])},
                {"usage", usage_json(answer.usage)},
                {"minnow", answer.speed}});
    call_.send({{"type", "message_stop"}});
  }

  [[nodiscard]] Json whole(const Answer& answer) const override {
    Json message = outline(answer);
    for (const Block& block : answer.choices[0].blocks) {
      message["content"].push_back(block_json(block));
    }
    message.update(ending_json(answer.choices[0]));
    message["minnow"] = answer.speed;
    return message;
  }

 private:
  static Json usage_json(const Usage& usage) {
    return {{"input_tokens", usage.prompt - usage.cached},
            {"cache_creation_input_tokens", 0},
            {"cache_read_input_tokens", usage.cached},
            {"output_tokens", usage.generated}};
  }

  static Json outline(const Answer& answer) {
    return {{"id", "msg_" + answer.id}, {"type", "message"},
            {"role", "assistant"},      {"model", answer.model},
            {"content", Json::array()}, {"stop_reason", nullptr},
            {"stop_sequence", nullptr}, {"usage", usage_json(answer.usage)}};
  }

  static Json block_json(const Block& block) {
    if (block.kind == Block::Kind::kText) return make_text_part(block.text);
    if (block.kind == Block::Kind::kReasoning) {
      return {{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
    }
    return {{"type", "tool_use"},
            {"id", "toolu_" + block.id},
            {"name", block.name},
            {"input", block.text.empty() ? Json::object() : parse_json(block.text, "a tool call")}};
  }

  static Json ending_json(const Choice& choice) {
    constexpr const char* kReasons[] = {"end_turn", "stop_sequence", "max_tokens", "tool_use"};
    const bool at_string = choice.ending == Ending::kStopString;
    return {{"stop_reason", kReasons[static_cast<int>(choice.ending)]},
            {"stop_sequence", at_string ? Json(choice.stop_string) : Json()}};
  }

  void send(const char* type, const Choice& choice, const Json& fields) {
    Json event{{"type", type}, {"index", choice.blocks.size() - 1}};
    event.update(fields);
    call_.send(event);
  }

  Call& call_;
};

}  // namespace

void anthropic_messages(Call& call, const Field& body) {
  TextRequest request = read_anthropic_request(body);
  MessageFormat format(call);
  answer(call, body, request, format);
}

void anthropic_count_tokens(Call& call, const Field& body) {
  TextRequest request = read_anthropic_request(body);
  call.respond({{"input_tokens", count_prompt_tokens(call, request)}});
}

}  // namespace minnow::server
