// OpenAI's chat completions.

#include "server/choices_format.h"

namespace minnow::server {
namespace {

class ChatFormat final : public ChoicesFormat {
 public:
  ChatFormat(Call& call, const Field& body, const TextRequest& request)
      : ChoicesFormat(call, body, request,
                      {"chatcmpl-", "chat.completion", "chat.completion.chunk"}) {}

  void begin(const Answer& answer) override {
    for (const Choice& choice : answer.choices) {
      send_choice(answer, entry(choice, "delta", {{"role", "assistant"}, {"content", ""}}, {}));
    }
  }

  void extend_block(const Answer& answer, const Choice& choice, std::string_view text,
                    Scores scores) override {
    const Block& block = choice.blocks.back();
    Json delta;
    if (block.kind == Block::Kind::kCall) {
      Json call = call_json(block);
      call["index"] = choice.count(Block::Kind::kCall) - 1;
      delta["tool_calls"].push_back(std::move(call));
    } else {
      delta[block.kind == Block::Kind::kText ? "content" : "reasoning_content"] = text;
    }
    send_choice(answer, entry(choice, "delta", std::move(delta), scores));
  }

  void end_choice(const Answer& answer, const Choice& choice, Scores scores) override {
    send_choice(answer, entry(choice, "delta", Json::object(), scores), finish_reason(choice));
  }

 private:
  static Json call_json(const Block& block) {
    return {{"id", "call_" + block.id},
            {"type", "function"},
            {"function", {{"name", block.name}, {"arguments", block.text}}}};
  }

  [[nodiscard]] Json entry(const Choice& choice, const char* key, Json message,
                           Scores scores) const {
    Json logprobs;
    if (request().logprobs) logprobs = {{"content", scores_json(scores)}, {"refusal", nullptr}};
    return {{"index", choice.index}, {key, std::move(message)}, {"logprobs", std::move(logprobs)}};
  }

  [[nodiscard]] Json whole_choice(const Answer& /*answer*/, const Choice& choice) const override {
    Json message{{"role", "assistant"}, {"content", nullptr}, {"refusal", nullptr}};
    if (choice.count(Block::Kind::kText) > 0)
      message["content"] = choice.joined(Block::Kind::kText);
    if (choice.count(Block::Kind::kReasoning) > 0) {
      message["reasoning_content"] = choice.joined(Block::Kind::kReasoning);
    }
    for (const Block& block : choice.blocks) {
      if (block.kind == Block::Kind::kCall) message["tool_calls"].push_back(call_json(block));
    }
    return entry(choice, "message", std::move(message), choice.scores);
  }
};

}  // namespace

void chat_completions(Call& call, const Field& body) {
  TextRequest request = read_openai_fields(body);
  for (const Field& message : body["messages"].some_items()) {
    request.messages.push_back(*message.required().object());
  }
  request.continue_final_message = body["continue_final_message"].flag().value_or(false);
  read_openai_tools(body, request);
  read_reasoning_effort(body["reasoning_effort"], request);
  const auto alternatives = body["top_logprobs"].integer(0, kMaxAlternatives).value_or(0);
  if (body["logprobs"].flag().value_or(alternatives > 0)) request.logprobs = alternatives;
  if (!body["functions"].items().empty()) body["functions"].refuse("is not supported; use tools");
  for (const Field& modality : body["modalities"].items()) (void)modality.word({"text"});
  ChatFormat format(call, body, request);
  answer(call, body, request, format);
}

}  // namespace minnow::server
