// OpenAI's chat completions, and the older completions of raw text.

#include <algorithm>
#include <limits>

#include "server/answer.h"

namespace minnow::server {
namespace {

constexpr int64_t kDefaultCompletionTokens = 16;

const char* finish_reason(const Choice& choice) {
  if (choice.ending == Ending::kLength) return "length";
  return choice.ending == Ending::kToolCalls ? "tool_calls" : "stop";
}

/// What the two routes share: an envelope around a list of choices.
class ChoicesFormat : public AnswerFormat {
 public:
  struct Names {
    const char* id_prefix;
    const char* whole;
    const char* chunk;
  };

  ChoicesFormat(Call& call, const Field& body, const TextRequest& request, Names names)
      : call_(call),
        request_(request),
        names_(names),
        streams_usage_(body["stream_options"]["include_usage"].flag().value_or(false)) {}

  void end(const Answer& answer) final {
    if (streams_usage_) {
      Json last = envelope(answer, names_.chunk, Json::array());
      last["usage"] = usage_json(answer.usage);
      call_.send(last);
    }
    call_.send_done();
  }

  [[nodiscard]] Json whole(const Answer& answer) const final {
    Json choices = Json::array();
    for (const Choice& choice : answer.choices) {
      choices.push_back(whole_choice(answer, choice));
      choices.back()["finish_reason"] = finish_reason(choice);
    }
    Json body = envelope(answer, names_.whole, std::move(choices));
    body["usage"] = usage_json(answer.usage);
    return body;
  }

 protected:
  [[nodiscard]] virtual Json whole_choice(const Answer& answer, const Choice& choice) const = 0;
  [[nodiscard]] const TextRequest& request() const { return request_; }

  void send_choice(const Answer& answer, Json choice, const char* reason = nullptr) {
    choice["finish_reason"] = reason != nullptr ? Json(reason) : Json();
    call_.send(envelope(answer, names_.chunk, Json::array({std::move(choice)})));
  }

 private:
  static Json usage_json(const Usage& usage) {
    return {{"prompt_tokens", usage.prompt},
            {"completion_tokens", usage.generated},
            {"total_tokens", usage.prompt + usage.generated},
            {"prompt_tokens_details", {{"cached_tokens", usage.cached}}},
            {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning}}}};
  }

  [[nodiscard]] Json envelope(const Answer& answer, const char* object, Json choices) const {
    Json body{{"id", names_.id_prefix + answer.id},
              {"object", object},
              {"created", answer.created},
              {"model", answer.model},
              {"choices", std::move(choices)}};
    if (!answer.speed.is_null()) body["minnow"] = answer.speed;
    return body;
  }

  Call& call_;
  const TextRequest& request_;
  Names names_;
  bool streams_usage_;
};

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

int64_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

class CompletionFormat final : public ChoicesFormat {
 public:
  CompletionFormat(Call& call, const Field& body, const TextRequest& request)
      : ChoicesFormat(call, body, request, {"cmpl-", "text_completion", "text_completion"}),
        echoes_(body["echo"].flag().value_or(false)) {
    if (echoes_ && request.logprobs) {
      body["echo"].refuse("cannot go with logprobs: a prompt's tokens are not scored");
    }
  }

  void begin(const Answer& answer) override {
    for (const Choice& choice : answer.choices) {
      offsets_.push_back(count_characters(prompt_of(answer, choice)));
      if (echoes_)
        send_choice(answer, entry(choice, prompt_of(answer, choice), {}, offsets_.back()));
    }
  }

  void extend_block(const Answer& answer, const Choice& choice, std::string_view text,
                    Scores scores) override {
    send_choice(answer, entry(choice, text, scores, offsets_[choice.index]));
  }

  void end_choice(const Answer& answer, const Choice& choice, Scores scores) override {
    send_choice(answer, entry(choice, "", scores, offsets_[choice.index]), finish_reason(choice));
  }

 private:
  [[nodiscard]] const std::string& prompt_of(const Answer& answer, const Choice& choice) const {
    return answer.prompts[choice.index / request().choices];
  }

  // Moves `offset` past the tokens.
  static Json legacy_scores(Scores scores, int64_t& offset) {
    const Json none = Json::array();
    Json lists{
        {"tokens", none}, {"token_logprobs", none}, {"top_logprobs", none}, {"text_offset", none}};
    for (const ScoredToken& token : scores) {
      Json likeliest = Json::object();
      for (const TokenScore& other : token.likeliest)
        likeliest.emplace(spelling(other), other.logprob);
      likeliest.emplace(spelling(token.chosen), token.chosen.logprob);
      lists["tokens"].push_back(spelling(token.chosen));
      lists["token_logprobs"].push_back(token.chosen.logprob);
      lists["top_logprobs"].push_back(std::move(likeliest));
      lists["text_offset"].push_back(offset);
      offset += count_characters(token.chosen.bytes);
    }
    return lists;
  }

  [[nodiscard]] Json entry(const Choice& choice, std::string_view text, Scores scores,
                           int64_t& offset) const {
    return {{"index", choice.index},
            {"text", text},
            {"logprobs", request().logprobs ? legacy_scores(scores, offset) : Json()}};
  }

  [[nodiscard]] Json whole_choice(const Answer& answer, const Choice& choice) const override {
    const std::string& prompt = prompt_of(answer, choice);
    int64_t offset = count_characters(prompt);
    return entry(choice, (echoes_ ? prompt : "") + choice.joined(Block::Kind::kText), choice.scores,
                 offset);
  }

  bool echoes_;
  std::vector<int64_t> offsets_;  // By choice, in characters from the start of its prompt.
};

TextRequest read_openai_fields(const Field& body) {
  TextRequest request = read_shared_fields(body);
  request.reply.max_tokens = body["max_completion_tokens"].or_else(body["max_tokens"]).integer(0);
  request.reply.stop = read_stop_strings(body["stop"]);
  request.choices = static_cast<int>(body["n"].integer(1, kMaxChoices).value_or(1));
  const Field format = body["response_format"];
  request.schema =
      read_output_format(format, format["schema"].or_else(format["json_schema"]["schema"]));
  return request;
}

RawPrompt read_raw_prompt(const Field& prompt) {
  if (!prompt.is_list()) return prompt.text();
  std::vector<llm::TokenId> ids;
  for (const Field& id : prompt.some_items()) {
    ids.push_back(*id.required().integer(0, std::numeric_limits<llm::TokenId>::max()));
  }
  return ids;
}

std::vector<RawPrompt> read_raw_prompts(const Field& prompt, int choices) {
  if (!prompt.is_list() || prompt.json()->empty() || prompt.json()->front().is_number()) {
    return {read_raw_prompt(prompt)};
  }
  if (std::ssize(*prompt.json()) * choices > kMaxChoices) {
    prompt.refuse(fmt::format("and n come to more than {} choices", kMaxChoices));
  }
  std::vector<RawPrompt> prompts;
  for (const Field& one : prompt.items()) prompts.push_back(read_raw_prompt(one));
  return prompts;
}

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

void completions(Call& call, const Field& body) {
  TextRequest request = read_openai_fields(body);
  if (!request.reply.max_tokens) request.reply.max_tokens = kDefaultCompletionTokens;
  request.prompts = read_raw_prompts(body["prompt"], request.choices);
  request.logprobs = body["logprobs"].integer(0, kMaxAlternatives);
  if (!body["suffix"].text_or("").empty()) body["suffix"].refuse("is not supported");
  if (body["best_of"].integer(1).value_or(1) > request.choices) {
    body["best_of"].refuse("is not supported above n");
  }
  CompletionFormat format(call, body, request);
  answer(call, body, request, format);
}

}  // namespace minnow::server
