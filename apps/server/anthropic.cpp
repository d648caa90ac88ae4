// Anthropic's Messages API.

#include "server/answer.h"
#include "server/anthropic_request.h"
#include "server/history.h"

namespace minnow::server {
namespace {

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

  void keep_alive(const Answer& /*answer*/) override { call_.send({{"type", "ping"}}); }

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

  static const char* stop_reason(Ending ending) {
    if (ending == Ending::kStopString) return "stop_sequence";
    if (ending == Ending::kLength) return "max_tokens";
    return ending == Ending::kToolCalls ? "tool_use" : "end_turn";
  }

  static Json ending_json(const Choice& choice) {
    const bool at_string = choice.ending == Ending::kStopString;
    return {{"stop_reason", stop_reason(choice.ending)},
            {"stop_sequence", at_string ? Json(choice.stop_string) : Json()}};
  }

  void send(const char* type, const Choice& choice, const Json& fields) {
    Json event{{"type", type}, {"index", choice.blocks.size() - 1}};
    event.update(fields);
    call_.send(std::move(event));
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
  const int64_t tokens = count_prompt_tokens(call, request);
  call.release_body();
  call.respond({{"input_tokens", tokens}});
}

}  // namespace minnow::server
