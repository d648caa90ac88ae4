#include "server/choices_format.h"

namespace minnow::server {
namespace {

Json usage_json(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt},
          {"completion_tokens", usage.generated},
          {"total_tokens", usage.prompt + usage.generated},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning}}}};
}

}  // namespace

TextRequest read_openai_fields(const Field& body) {
  TextRequest request = read_shared_fields(body);
  request.chat.choices = static_cast<int>(body["n"].integer(1, kMaxChoices).value_or(1));
  body["stream_options"].check_spelling({"include_usage"});
  return request;
}

const char* finish_reason(const Choice& choice) {
  if (choice.ending == Ending::kLength) return "length";
  return choice.ending == Ending::kToolCalls ? "tool_calls" : "stop";
}

ChoicesFormat::ChoicesFormat(Call& call, const Field& body, const TextRequest& request, Names names)
    : call_(call),
      request_(request),
      names_(names),
      streams_usage_(body["stream_options"]["include_usage"].flag().value_or(false)) {}

void ChoicesFormat::end(const Answer& answer) {
  if (streams_usage_) {
    Json last = envelope(answer, names_.chunk, Json::array());
    last["usage"] = usage_json(answer.usage);
    call_.send(std::move(last));
  }
  call_.send_done();
}

Json ChoicesFormat::whole(const Answer& answer) const {
  Json choices = Json::array();
  for (const Choice& choice : answer.choices) {
    choices.push_back(whole_choice(answer, choice));
    choices.back()["finish_reason"] = finish_reason(choice);
  }
  Json body = envelope(answer, names_.whole, std::move(choices));
  body["usage"] = usage_json(answer.usage);
  return body;
}

void ChoicesFormat::send_choice(const Answer& answer, Json choice, const char* reason) {
  choice["finish_reason"] = reason != nullptr ? Json(reason) : Json();
  call_.send(envelope(answer, names_.chunk, Json::array({std::move(choice)})));
}

Json ChoicesFormat::envelope(const Answer& answer, const char* object, Json choices) const {
  Json body{{"id", names_.id_prefix + answer.id},
            {"object", object},
            {"created", answer.created},
            {"model", answer.model},
            {"choices", std::move(choices)}};
  if (!answer.speed.is_null()) body["minnow"] = answer.speed;
  return body;
}

}  // namespace minnow::server
