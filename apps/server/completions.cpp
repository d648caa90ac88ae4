// OpenAI's older completions, of raw text.

#include "base/utf8.h"
#include "engine/infill.h"
#include "server/choices_format.h"

namespace minnow::server {
namespace {

constexpr int64_t kDefaultCompletionTokens = 16;

int64_t length_of(std::string_view text) { return static_cast<int64_t>(count_characters(text)); }

class CompletionFormat final : public ChoicesFormat {
 public:
  CompletionFormat(Call& call, const Field& body, const TextRequest& request)
      : ChoicesFormat(call, body, request, {"cmpl-", "text_completion", "text_completion"}),
        echoes_(body["echo"].flag().value_or(false)) {
    if (echoes_ && request.chat.logprobs) {
      body["echo"].refuse("cannot go with logprobs: a prompt's tokens are not scored");
    }
  }

  void begin(const Answer& answer) override {
    for (const Choice& choice : answer.choices) {
      offsets_.push_back(length_of(prompt_of(answer, choice)));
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
    return answer.prompts[choice.index / request().chat.choices];
  }

  // Moves `offset` past the tokens.
  static Json legacy_scores(Scores scores, int64_t& offset) {
    const Json none = Json::array();
    Json lists{
        {"tokens", none}, {"token_logprobs", none}, {"top_logprobs", none}, {"text_offset", none}};
    for (const engine::ScoredToken& token : scores) {
      Json likeliest = Json::object();
      for (const engine::TokenScore& other : token.likeliest)
        likeliest.emplace(spelling(other), other.logprob);
      likeliest.emplace(spelling(token.chosen), token.chosen.logprob);
      lists["tokens"].push_back(spelling(token.chosen));
      lists["token_logprobs"].push_back(token.chosen.logprob);
      lists["top_logprobs"].push_back(std::move(likeliest));
      lists["text_offset"].push_back(offset);
      offset += length_of(token.chosen.bytes);
    }
    return lists;
  }

  [[nodiscard]] Json entry(const Choice& choice, std::string_view text, Scores scores,
                           int64_t& offset) const {
    return {{"index", choice.index},
            {"text", text},
            {"logprobs", request().chat.logprobs ? legacy_scores(scores, offset) : Json()}};
  }

  [[nodiscard]] Json whole_choice(const Answer& answer, const Choice& choice) const override {
    const std::string& prompt = prompt_of(answer, choice);
    int64_t offset = length_of(prompt);
    return entry(choice, (echoes_ ? prompt : "") + choice.joined(Block::Kind::kText), choice.scores,
                 offset);
  }

  bool echoes_;
  std::vector<int64_t> offsets_;  // By choice, in characters from the start of its prompt.
};

engine::RawPrompt read_raw_prompt(const Field& prompt) {
  if (!prompt.is_list()) return prompt.text();
  return read_ids(prompt.some_items());
}

engine::RawPrompts read_raw_prompts(const Field& prompt, int choices) {
  if (!prompt.is_list() || prompt.json()->empty() || prompt.json()->front().is_number()) {
    return {read_raw_prompt(prompt)};
  }
  if (std::ssize(*prompt.json()) * choices > kMaxChoices) {
    prompt.refuse(fmt::format("and n come to more than {} choices", kMaxChoices));
  }
  engine::RawPrompts prompts;
  for (const Field& one : prompt.items()) prompts.push_back(read_raw_prompt(one));
  return prompts;
}

}  // namespace

void completions(Call& call, const Field& body) {
  TextRequest request = read_openai_fields(body);
  if (!request.chat.max_tokens) request.chat.max_tokens = kDefaultCompletionTokens;
  request.chat.input = read_raw_prompts(body["prompt"], request.chat.choices);
  request.chat.logprobs = body["logprobs"].integer(0, engine::kMaxAlternatives);
  if (const Field suffix = body["suffix"]; !suffix.text_or("").empty()) {
    if (!body["prompt"].is_text()) suffix.refuse("needs a prompt that is one string");
    if (body["echo"].flag().value_or(false)) suffix.refuse("cannot go with echo");
    request.prepare = [&request, gap = engine::Gap{body["prompt"].text(), suffix.text()}](
                          const engine::ChatModel& loaded) {
      engine::ask_to_fill(request.chat, loaded.model(), gap);
    };
  }
  if (const Field adds = body["add_special_tokens"]; !adds.flag().value_or(true)) {
    adds.refuse("cannot be false; give the prompt as ids");
  }
  if (body["best_of"].integer(1).value_or(1) > request.chat.choices) {
    body["best_of"].refuse("is not supported above n");
  }
  CompletionFormat format(call, body, request);
  answer(call, body, request, format);
}

}  // namespace minnow::server
