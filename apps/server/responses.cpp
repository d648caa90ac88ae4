// OpenAI's Responses API, without its stored state.

#include "server/answer.h"

namespace minnow::server {
namespace {

Json read_item_content(const Field& content) {
  if (!content.is_list()) return content.text();
  Json parts = Json::array();
  for (const Field& part : content.items()) {
    const std::string type = part["type"].required().word(
        {"input_text", "output_text", "text", "refusal", "input_image"});
    parts.push_back(type == "input_image"
                        ? make_image_part(part["image_url"].text())
                        : make_text_part(part[type == "refusal" ? "refusal" : "text"].text()));
  }
  return parts;
}

/// Reasoning, text and calls are separate items, but one turn of a chat.
Json& assistant_turn(Json& messages) {
  if (messages.empty() || messages.back()["role"] != "assistant") {
    messages.push_back({{"role", "assistant"}});
  }
  return messages.back();
}

void read_input_item(const Field& item, Json& messages) {
  const std::string type =
      item["type"].word({"message", "reasoning", "function_call", "function_call_output"});
  if (type == "function_call") {
    assistant_turn(messages)["tool_calls"].push_back(
        make_tool_call(item["call_id"], item["name"], item["arguments"].text()));
  } else if (type == "function_call_output") {
    messages.push_back({{"role", "tool"},
                        {"tool_call_id", item["call_id"].text()},
                        {"content", read_item_content(item["output"])}});
  } else if (type == "reasoning") {
    std::string text;
    for (const Field& part : item["content"].items()) text += part["text"].text();
    if (!text.empty()) assistant_turn(messages)["reasoning_content"] = text;
  } else {
    const std::string role =
        item["role"].required().word({"user", "assistant", "system", "developer"});
    if (role != "assistant" || assistant_turn(messages).contains("content")) {
      messages.push_back({{"role", role}});
    }
    messages.back()["content"] = read_item_content(item["content"]);
  }
}

TextRequest read_responses_request(const Field& body) {
  for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
    if (body[key])
      body[key].refuse("needs stored state, which this server has not; send it all as input");
  }
  if (body["background"].flag().value_or(false)) body["background"].refuse("is not supported");

  TextRequest request = read_shared_fields(body);
  if (const std::string instructions = body["instructions"].text_or(""); !instructions.empty()) {
    request.messages.push_back({{"role", "system"}, {"content", instructions}});
  }
  if (const Field input = body["input"]; input.is_list()) {
    for (const Field& item : input.some_items()) read_input_item(item, request.messages);
  } else {
    request.messages.push_back({{"role", "user"}, {"content", input.text()}});
  }
  request.reply.max_tokens = body["max_output_tokens"].integer(0);
  request.reply.stop = read_stop_strings(body["stop"]);
  read_openai_tools(body, request);
  read_reasoning_effort(body["reasoning"]["effort"], request);
  const Field format = body["text"]["format"];
  request.schema = read_output_format(format, format["schema"]);
  const auto alternatives = body["top_logprobs"].integer(0, kMaxAlternatives).value_or(0);
  if (alternatives > 0) request.logprobs = alternatives;
  for (const Field& extra : body["include"].items()) {
    if (extra.text() == "message.output_text.logprobs") request.logprobs = alternatives;
  }
  return request;
}

class ResponseFormat final : public AnswerFormat {
 public:
  ResponseFormat(Call& call, const Field& body) : call_(call), body_(body) {}

  void begin(const Answer& answer) override {
    send("response.created", {{"response", outline(answer)}});
    send("response.in_progress", {{"response", outline(answer)}});
  }

  void open_block(const Answer& /*answer*/, const Choice& choice) override {
    const Block& block = choice.blocks.back();
    Json item = item_json(choice, block);
    item["status"] = "in_progress";
    if (block.kind != Block::Kind::kCall) item["content"].clear();
    send_about(choice, "response.output_item.added", {{"item", std::move(item)}});
    if (block.kind == Block::Kind::kCall) return;
    send_about(choice, "response.content_part.added", {{"part", part_json(choice, block)}});
  }

  void extend_block(const Answer& /*answer*/, const Choice& choice, std::string_view text,
                    Scores scores) override {
    const Block& block = choice.blocks.back();
    Json fields{{"delta", text}};
    if (block.kind == Block::Kind::kText) fields["logprobs"] = scores_json(scores);
    send_about(choice, text_event(block, "delta"), fields);
  }

  void close_block(const Answer& /*answer*/, const Choice& choice) override {
    const Block& block = choice.blocks.back();
    if (block.kind == Block::Kind::kCall) {
      send_about(choice, text_event(block, "done"),
                 {{"name", block.name}, {"arguments", block.text}});
    } else {
      Json part = part_json(choice, block);
      send_about(choice, text_event(block, "done"), part);
      send_about(choice, "response.content_part.done", {{"part", std::move(part)}});
    }
    send_about(choice, "response.output_item.done", {{"item", item_json(choice, block)}});
  }

  void end(const Answer& answer) override {
    Json response = whole(answer);
    const std::string type = "response." + response["status"].get<std::string>();
    send(type, {{"response", std::move(response)}});
  }

  [[nodiscard]] Json whole(const Answer& answer) const override {
    const Choice& choice = answer.choices[0];
    const Usage& usage = answer.usage;
    Json response = outline(answer);
    response["status"] = status_of(choice);
    if (choice.ending == Ending::kLength) {
      response["incomplete_details"] = {{"reason", "max_output_tokens"}};
    }
    for (const Block& block : choice.blocks) response["output"].push_back(item_json(choice, block));
    response["usage"] = {
        {"input_tokens", usage.prompt},
        {"input_tokens_details", {{"cached_tokens", usage.cached}, {"cache_write_tokens", 0}}},
        {"output_tokens", usage.generated},
        {"output_tokens_details", {{"reasoning_tokens", usage.reasoning}}},
        {"total_tokens", usage.prompt + usage.generated}};
    response["minnow"] = answer.speed;
    return response;
  }

 private:
  static const char* status_of(const Choice& choice) {
    return choice.ending == Ending::kLength ? "incomplete" : "completed";
  }

  static std::string text_event(const Block& block, const char* stage) {
    constexpr const char* kNames[] = {"reasoning_text", "output_text", "function_call_arguments"};
    return fmt::format("response.{}.{}", kNames[static_cast<int>(block.kind)], stage);
  }

  static std::string item_id(const Block& block) {
    constexpr const char* kPrefixes[] = {"rs_", "msg_", "fc_"};
    return kPrefixes[static_cast<int>(block.kind)] + block.id;
  }

  static Json part_json(const Choice& choice, const Block& block) {
    if (block.kind != Block::Kind::kText) return {{"type", "reasoning_text"}, {"text", block.text}};
    const Scores scores = Scores(choice.scores).subspan(block.first_score, block.score_count);
    return {{"type", "output_text"},
            {"text", block.text},
            {"annotations", Json::array()},
            {"logprobs", scores_json(scores)}};
  }

  static Json item_json(const Choice& choice, const Block& block) {
    Json item{{"id", item_id(block)},
              {"status", &block == &choice.blocks.back() ? status_of(choice) : "completed"}};
    if (block.kind == Block::Kind::kCall) {
      item.update({{"type", "function_call"},
                   {"call_id", "call_" + block.id},
                   {"name", block.name},
                   {"arguments", block.text}});
      return item;
    }
    item.update(block.kind == Block::Kind::kText
                    ? Json{{"type", "message"}, {"role", "assistant"}}
                    : Json{{"type", "reasoning"}, {"summary", Json::array()}});
    item["content"].push_back(part_json(choice, block));
    return item;
  }

  [[nodiscard]] Json outline(const Answer& answer) const {
    Json response{{"id", "resp_" + answer.id},
                  {"object", "response"},
                  {"created_at", answer.created},
                  {"model", answer.model},
                  {"status", "in_progress"},
                  {"error", nullptr},
                  {"incomplete_details", nullptr},
                  {"output", Json::array()},
                  {"usage", nullptr},
                  {"store", false},
                  {"tools", Json::array()},
                  {"tool_choice", "auto"},
                  {"parallel_tool_calls", true},
                  {"text", {{"format", {{"type", "text"}}}}}};
    for (const char* key : {"tools", "tool_choice", "parallel_tool_calls", "text", "instructions",
                            "max_output_tokens", "temperature", "top_p", "reasoning", "metadata"}) {
      if (const Field given = body_[key]) response[key] = *given.json();
    }
    return response;
  }

  void send(const std::string& type, Json event) {
    event["type"] = type;
    event["sequence_number"] = sequence_++;
    call_.send(event);
  }

  void send_about(const Choice& choice, const std::string& type, Json event) {
    const Block& block = choice.blocks.back();
    event["output_index"] = choice.blocks.size() - 1;
    if (!event.contains("item")) {
      event["item_id"] = item_id(block);
      if (block.kind != Block::Kind::kCall) event["content_index"] = 0;
    }
    send(type, std::move(event));
  }

  Call& call_;
  const Field& body_;
  int64_t sequence_ = 0;
};

}  // namespace

void responses(Call& call, const Field& body) {
  TextRequest request = read_responses_request(body);
  ResponseFormat format(call, body);
  answer(call, body, request, format);
}

}  // namespace minnow::server
