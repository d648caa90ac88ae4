// OpenAI's chat completions.

#include "server/choices_format.h"
#include "server/history.h"

namespace minnow::server {
namespace {

// A template may read any member of a message, so one that is unknown is a fault only where the
// message would otherwise say nothing.
void check_message_content(const Field& message) {
  message.check_spelling({"role", "content", "tool_calls", "tool_call_id"});
  if (!message["images"].items().empty()) {
    message["images"].refuse("is not supported; put image_url parts in content");
  }
  if (message["content"] || message["tool_calls"] || message["function_call"]) return;
  for (const auto& [name, member] : message.members()) {
    const bool is_known = name == "role" || name == "name" || name == "id" || name == "type" ||
                          name == "tool_call_id" || name == "refusal" ||
                          name.starts_with("thinking") || name.starts_with("reasoning");
    if (!is_known && (member.is_text() || (member.is_list() && !member.json()->empty()))) {
      member.refuse_as_slip("content");
    }
  }
  if (!message.json()->contains("content") && message["role"].text() == "user") {
    message["content"].refuse("is missing");
  }
}

Json read_chat_message(const Field& message) {
  check_message_content(message.required());
  Json read = *message.object();
  if (const Field content = message["content"]; content.is_list()) {
    const Origin origin = message["role"].text() == "tool" ? Origin::kTool : Origin::kUser;
    for (size_t index = 0; const Field& part : content.items()) {
      if (const Field file = part.is_object() ? part["file"] : Field()) {
        read["content"][index] = make_file_part(part, file["file_data"], file["filename"], origin);
      }
      ++index;
    }
  } else if (!content && message["refusal"]) {
    read["content"] = message["refusal"].text();
  }
  for (size_t index = 0; const Field& call : message["tool_calls"].items()) {
    call["function"].check_spelling({"arguments"});
    if (const Field custom = call["custom"]) {
      read["tool_calls"][index] = make_tool_call(call["id"].text(), custom["name"].text(),
                                                 {{"input", custom["input"].text()}});
    }
    ++index;
  }
  if (const Field call = message["function_call"]; call && !message["tool_calls"]) {
    read["tool_calls"].push_back({{"type", "function"}, {"function", *call.object()}});
    read.erase("function_call");
  }
  return read;
}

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
  [[nodiscard]] Json call_json(const Block& block) const {
    const ClientTool& tool = request().tools.called(block.name);
    if (tool.kind == ClientTool::Kind::kCustom) {
      return {{"id", "call_" + block.id},
              {"type", "custom"},
              {"custom", {{"name", tool.name}, {"input", custom_input(block.text)}}}};
    }
    return {{"id", "call_" + block.id},
            {"type", "function"},
            {"function", {{"name", tool.name}, {"arguments", block.text}}}};
  }

  [[nodiscard]] Json entry(const Choice& choice, const char* key, Json message,
                           Scores scores) const {
    Json logprobs;
    if (request().chat.logprobs)
      logprobs = {{"content", scores_json(scores)}, {"refusal", nullptr}};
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
  const std::vector<Field> messages = body["messages"].some_items();
  for (const Field& message : messages) request.messages.push_back(read_chat_message(message));
  // Mistral and DeepSeek mark the message itself.
  const bool is_prefix = messages.back()["prefix"].flag().value_or(false);
  request.chat.continue_final_message = body["continue_final_message"].flag().value_or(is_prefix);
  if (const Field opens_turn = body["add_generation_prompt"];
      !opens_turn.flag().value_or(true) && !request.chat.continue_final_message) {
    opens_turn.refuse("can be false only with continue_final_message");
  }
  for (const Field& tool : body["tools"].items()) request.tools.add(tool);
  read_openai_tool_choice(body, request);
  read_thinking(body, request);
  const auto alternatives = body["top_logprobs"].integer(0, engine::kMaxAlternatives).value_or(0);
  if (body["logprobs"].flag().value_or(alternatives > 0)) request.chat.logprobs = alternatives;
  if (!body["functions"].items().empty()) body["functions"].refuse("is not supported; use tools");
  for (const Field& modality : body["modalities"].items()) (void)modality.word({"text"});
  ChatFormat format(call, body, request);
  answer(call, body, request, format);
}

}  // namespace minnow::server
