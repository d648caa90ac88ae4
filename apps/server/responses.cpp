// OpenAI's Responses API, without its stored state.

#include "server/answer.h"
#include "server/responses_request.h"

namespace minnow::server {
namespace {

/// How a block is written as an item.
struct ItemForm {
  const char* type;
  const char* id_prefix;
  const char* text_event;  // Null if its text is not streamed.
  const char* text_key;    // Of a call.
};

class ResponseFormat final : public AnswerFormat {
 public:
  ResponseFormat(Call& call, const Field& body, const ToolSet& tools) : call_(call), tools_(tools) {
    for (const char* key : {"tools", "tool_choice", "parallel_tool_calls", "text", "instructions",
                            "max_output_tokens", "temperature", "top_p", "reasoning", "metadata"}) {
      if (const Field given = body[key]) echoed_[key] = *given.json();
    }
  }

  void begin(const Answer& answer) override {
    call_.open_response = outline(answer);
    send("response.created", {{"response", outline(answer)}});
    send("response.in_progress", {{"response", outline(answer)}});
  }

  // It has the output so far, since a client may take it in place of what it has put together.
  void keep_alive(const Answer& answer) override {
    Json response = outline(answer);
    const Choice& choice = answer.choices[0];
    for (const Block& block : choice.blocks) response["output"].push_back(item_json(choice, block));
    if (!choice.blocks.empty()) response["output"].back()["status"] = "in_progress";
    send("response.in_progress", {{"response", std::move(response)}});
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
    const ItemForm form = form_of(block);
    if (form.text_event == nullptr) return;
    Json fields{{"delta", block.kind == Block::Kind::kCall ? call_text(block) : Json(text)}};
    if (block.kind == Block::Kind::kText) fields["logprobs"] = scores_json(scores);
    send_about(choice, text_event(block, "delta"), fields);
  }

  void close_block(const Answer& /*answer*/, const Choice& choice) override {
    const Block& block = choice.blocks.back();
    if (block.kind == Block::Kind::kCall) {
      if (const ItemForm form = form_of(block); form.text_event != nullptr) {
        send_about(choice, text_event(block, "done"),
                   {{"name", tools_.called(block.name).name}, {form.text_key, call_text(block)}});
      }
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

  [[nodiscard]] ItemForm form_of(const Block& block) const {
    if (block.kind == Block::Kind::kReasoning) return {"reasoning", "rs_", "reasoning_text", ""};
    if (block.kind == Block::Kind::kText) return {"message", "msg_", "output_text", ""};
    constexpr ItemForm kCalls[] = {{"function_call", "fc_", "function_call_arguments", "arguments"},
                                   {"custom_tool_call", "ctc_", "custom_tool_call_input", "input"},
                                   {"tool_search_call", "tsc_", nullptr, "arguments"}};
    return kCalls[static_cast<int>(tools_.called(block.name).kind)];
  }

  [[nodiscard]] std::string text_event(const Block& block, const char* stage) const {
    return fmt::format("response.{}.{}", form_of(block).text_event, stage);
  }

  [[nodiscard]] std::string item_id(const Block& block) const {
    return form_of(block).id_prefix + block.id;
  }

  /// A call's arguments, in the form of its tool.
  [[nodiscard]] Json call_text(const Block& block) const {
    const ClientTool::Kind kind = tools_.called(block.name).kind;
    if (kind == ClientTool::Kind::kFunction) return block.text;
    if (kind == ClientTool::Kind::kCustom) return custom_input(block.text);
    return block.text.empty() ? Json::object() : parse_json(block.text, "a tool call");
  }

  static Json part_json(const Choice& choice, const Block& block) {
    if (block.kind != Block::Kind::kText) return {{"type", "reasoning_text"}, {"text", block.text}};
    const Scores scores = Scores(choice.scores).subspan(block.first_score, block.score_count);
    return {{"type", "output_text"},
            {"text", block.text},
            {"annotations", Json::array()},
            {"logprobs", scores_json(scores)}};
  }

  [[nodiscard]] Json item_json(const Choice& choice, const Block& block) const {
    const ItemForm form = form_of(block);
    Json item{{"id", item_id(block)},
              {"status", &block == &choice.blocks.back() ? status_of(choice) : "completed"},
              {"type", form.type}};
    if (block.kind == Block::Kind::kCall) {
      const ClientTool& tool = tools_.called(block.name);
      item["call_id"] = "call_" + block.id;
      item.update(tool.kind == ClientTool::Kind::kSearch ? Json{{"execution", "client"}}
                                                         : Json{{"name", tool.name}});
      if (!tool.space.empty()) item["namespace"] = tool.space;
      item[form.text_key] = call_text(block);
      return item;
    }
    item.update(block.kind == Block::Kind::kText ? Json{{"role", "assistant"}}
                                                 : Json{{"summary", Json::array()}});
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
    response.update(echoed_);
    return response;
  }

  void send(const std::string& type, Json event) {
    event["type"] = type;
    call_.send(std::move(event));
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
  const ToolSet& tools_;
  Json echoed_ = Json::object();  // The request's settings, which each response repeats.
};

}  // namespace

void responses(Call& call, const Field& body) {
  TextRequest request = read_responses_request(body);
  ResponseFormat format(call, body, request.tools);
  answer(call, body, request, format);
}

}  // namespace minnow::server
