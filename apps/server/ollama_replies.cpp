// Ollama's /api/chat and /api/generate.

#include <algorithm>
#include <utility>

#include "engine/infill.h"
#include "server/answer.h"
#include "server/ollama.h"
#include "server/ollama_request.h"

namespace minnow::server {
namespace {

enum class OllamaRoute : uint8_t { kChat, kGenerate };

/// Every line of a stream, and a whole answer, are objects of one shape.
class OllamaFormat final : public AnswerFormat {
 public:
  OllamaFormat(Call& call, const Field& body, OllamaRoute route)
      : call_(call), name_(read_ollama_name(body)), route_(route) {}

  /// The time until now counts as loading.
  void note_loaded() { load_seconds_ = call_.clock.seconds(); }
  /// Has the last line carry the ids of the prompt and the reply, for the client to send back.
  void add_context() { gives_context_ = true; }

  /// The answer to a request that only loads or unloads a model.
  [[nodiscard]] Json without_reply(const char* reason) const { return ended(line({}), reason); }

  void begin(const Answer& /*answer*/) override {}

  void extend_block(const Answer& /*answer*/, const Choice& choice, std::string_view text,
                    Scores scores) override {
    const Block& block = choice.blocks.back();
    Parts parts{.scores = scores};
    if (block.kind == Block::Kind::kCall) {
      parts.calls.push_back(call_json(block, choice.count(Block::Kind::kCall) - 1));
    } else if (text.empty() && scores.empty()) {
      return;
    } else {
      (block.kind == Block::Kind::kText ? parts.text : parts.thinking) = text;
    }
    call_.send(line(std::move(parts)));
  }

  void end_choice(const Answer& answer, const Choice& /*choice*/, Scores scores) override {
    call_.send(last_line(answer, {.scores = scores}));
  }

  void end(const Answer& /*answer*/) override {}

  void keep_alive(const Answer& /*answer*/) override { call_.send(line({})); }

  [[nodiscard]] Json whole(const Answer& answer) const override {
    const Choice& choice = answer.choices.front();
    Parts parts{.text = choice.joined(Block::Kind::kText),
                .thinking = choice.joined(Block::Kind::kReasoning),
                .scores = choice.scores};
    for (const Block& block : choice.blocks) {
      if (block.kind != Block::Kind::kCall) continue;
      parts.calls.push_back(call_json(block, std::ssize(parts.calls)));
    }
    return last_line(answer, std::move(parts));
  }

 private:
  struct Parts {
    std::string text;
    std::string thinking;
    Json calls;
    Scores scores;
  };

  static Json call_json(const Block& block, int64_t index) {
    return {{"id", "call_" + block.id},
            {"function",
             {{"index", index},
              {"name", block.name},
              {"arguments", parse_json(block.text, "a call's arguments")}}}};
  }

  static Json ended(Json last, const char* reason) {
    last["done"] = true;
    last["done_reason"] = reason;
    return last;
  }

  [[nodiscard]] Json line(Parts parts) const {
    const bool is_chat = route_ == OllamaRoute::kChat;
    Json object{{"model", name_}, {"created_at", utc_text(unix_seconds())}};
    Json& message = is_chat ? object["message"] : object;
    if (is_chat) message["role"] = "assistant";
    message[is_chat ? "content" : "response"] = std::move(parts.text);
    if (!parts.thinking.empty()) message["thinking"] = std::move(parts.thinking);
    if (!parts.calls.empty()) message["tool_calls"] = std::move(parts.calls);
    if (!parts.scores.empty()) object["logprobs"] = scores_json(parts.scores);
    object["done"] = false;
    return object;
  }

  [[nodiscard]] Json last_line(const Answer& answer, Parts parts) const {
    const Choice& choice = answer.choices.front();
    Json last = ended(line(std::move(parts)), choice.ending == Ending::kLength ? "length" : "stop");
    if (gives_context_) {
      std::vector<llm::TokenId> ids = answer.prompt_ids;
      ids.insert(ids.end(), choice.ids.begin(), choice.ids.end());
      last["context"] = ids;
    }
    // Clients divide by these, so none is 0.
    const auto duration = [](double seconds) { return std::max<int64_t>(nanoseconds(seconds), 1); };
    last["total_duration"] = duration(call_.clock.seconds());
    last["load_duration"] = duration(load_seconds_);
    last["prompt_eval_count"] = answer.usage.prompt;
    last["prompt_eval_duration"] = duration(answer.speed.at("prefill_s").get<double>());
    last["eval_count"] = answer.usage.generated;
    last["eval_duration"] = duration(answer.speed.at("decode_s").get<double>());
    return last;
  }

  Call& call_;
  std::string name_;  // As the client spelt it.
  OllamaRoute route_;
  double load_seconds_ = 0;
  bool gives_context_ = false;
};

void load_or_unload(Call& call, const Field& body, OllamaRoute route) {
  const OllamaTarget target(call, body, engine::ModelKind::kChat, /*has_work=*/false);
  const OllamaFormat format(call, body, route);
  call.release_body();
  if (target.asks_to_unload()) {
    call.service.models.unload(target.model);
    return call.respond(format.without_reply("unload"));
  }
  const engine::Engine::Lease loaded = call.acquire(target.model);
  target.keep_loaded();
  call.respond(format.without_reply("load"));
}

/// Editors name control tokens as stop strings, but those add no text that a string could match.
void stop_at_named_tokens(engine::ChatRequest& chat, const llm::Model& model) {
  for (const std::string& stop : chat.stop) {
    const std::vector<llm::TokenId> ids = model.tokenizer().encode(stop);
    if (ids.size() == 1 && model.tokenizer().is_control(ids[0])) chat.stop_ids.push_back(ids[0]);
  }
}

/// `fit` completes the prompt for the model, once that is loaded.
void reply_as_ollama(Call& call, const Field& body, TextRequest& request, OllamaFormat& format,
                     FunctionRef<void(const engine::ChatModel&)> fit) {
  const OllamaTarget target(call, body, engine::ModelKind::kChat, /*has_work=*/true);
  request.model = target.model.id;
  request.prepare = [&](const engine::ChatModel& loaded) {
    target.keep_loaded();
    format.note_loaded();
    // A model that always reasons has the tag, though its template has no switch.
    if (request.chat.thinking == true && !call.service.models.card_of(target.model).thinks &&
        !loaded.model().tokenizer().find("<think>")) {
      throw Refusal(400, fmt::format("\"{}\" does not support thinking", target.model.id));
    }
    stop_at_named_tokens(request.chat, loaded.model());
    fit(loaded);
  };
  answer(call, body, request, format);
}

/// The prompt goes to the model as it is.
void generate_raw(Call& call, const Field& body, OllamaRequest& request, OllamaFormat& format) {
  request.text.chat.input = engine::RawPrompts{body["prompt"].text()};
  reply_as_ollama(call, body, request.text, format, [](const engine::ChatModel& /*loaded*/) {});
}

void generate_middle(Call& call, const Field& body, OllamaRequest& request, OllamaFormat& format) {
  const engine::Gap gap{body["prompt"].text_or(""), body["suffix"].text()};
  reply_as_ollama(call, body, request.text, format, [&](const engine::ChatModel& loaded) {
    std::optional<int64_t> room;
    if (request.truncates) room = request.prompt_limit(loaded.model());
    engine::ask_to_fill(request.text.chat, loaded.model(), gap, room);
  });
}

void generate_turn(Call& call, const Field& body, OllamaRequest& request, OllamaFormat& format) {
  TextRequest& text = request.text;
  if (const std::string system = body["system"].text_or(""); !system.empty()) {
    text.messages.push_back(engine::make_message(engine::Role::kSystem, system));
  }
  text.messages.push_back(engine::make_message(
      engine::Role::kUser, read_ollama_content(body["prompt"], body["images"])));
  std::vector<llm::TokenId> earlier = read_ids(body["context"].items());
  if (body["images"].items().empty()) format.add_context();  // Ids cannot stand for a picture.
  reply_as_ollama(call, body, text, format, [&](const engine::ChatModel& loaded) {
    if (request.truncates && !earlier.empty()) {
      const int64_t room = request.prompt_limit(loaded.model()) - count_prompt_tokens(text, loaded);
      const auto kept = std::clamp<int64_t>(room, 0, static_cast<int64_t>(earlier.size()));
      earlier.erase(earlier.begin(), earlier.end() - kept);
    }
    text.chat.earlier_ids = std::move(earlier);
  });
}

}  // namespace

void ollama_chat(Call& call, const Field& body) {
  body.check_spelling({"messages"});
  if (body["messages"].items().empty()) return load_or_unload(call, body, OllamaRoute::kChat);
  OllamaRequest request = read_ollama_fields(body);
  TextRequest& text = request.text;
  text.messages = read_ollama_messages(body["messages"]);
  const engine::ChatMessage last(text.messages.back());
  text.chat.continue_final_message =
      last.role() == engine::Role::kAssistant && last.calls().empty();
  for (const Field& tool : body["tools"].items()) {
    text.tools.add_function(tool.required()["function"].required());
  }
  OllamaFormat format(call, body, OllamaRoute::kChat);
  reply_as_ollama(call, body, text, format, [&](const engine::ChatModel& loaded) {
    if (!request.truncates) return;
    const int64_t dropped = drop_oldest_turns(text, loaded, request.prompt_limit(loaded.model()));
    if (dropped == 0) return;
    call.exchange.set_header("Minnow-Dropped-Messages", std::to_string(dropped));
    call.summary += fmt::format(", the {} oldest messages dropped", dropped);
  });
}

void ollama_generate(Call& call, const Field& body) {
  body.check_spelling({"prompt"});
  const auto has = [&](std::string_view name) {
    const Field field = body[name];
    return field.is_list() ? !field.json()->empty() : !field.text_or("").empty();
  };
  if (!has("prompt") && !has("suffix") && !has("images")) {
    return load_or_unload(call, body, OllamaRoute::kGenerate);
  }
  // Editors send this template to have none.
  std::string form = body["template"].text_or("");
  std::erase(form, ' ');
  if (!form.empty() && form != "{{.Prompt}}") {
    body["template"].refuse("is not supported; write the whole prompt, and set raw");
  }
  const bool is_raw = body["raw"].flag().value_or(false) || !form.empty();
  for (const char* name : {"system", "context", "images"}) {
    if (is_raw && has(name)) body[name].refuse("cannot go with a raw prompt");
  }
  OllamaRequest request = read_ollama_fields(body);
  OllamaFormat format(call, body, OllamaRoute::kGenerate);
  if (is_raw) {
    if (has("suffix")) request.text.ignored.emplace_back("suffix");
    return generate_raw(call, body, request, format);
  }
  if (!has("suffix")) return generate_turn(call, body, request, format);
  if (has("images")) body["images"].refuse("cannot go with a suffix");
  generate_middle(call, body, request, format);
}

}  // namespace minnow::server
