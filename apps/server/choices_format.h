#pragma once

#include "server/answer.h"

// What OpenAI's two routes for completions share.

namespace minnow::server {

[[nodiscard]] TextRequest read_openai_fields(const Field& body);

[[nodiscard]] const char* finish_reason(const Choice& choice);

/// An envelope around a list of choices.
class ChoicesFormat : public AnswerFormat {
 public:
  struct Names {
    const char* id_prefix;
    const char* whole;
    const char* chunk;
  };

  ChoicesFormat(Call& call, const Field& body, const TextRequest& request, Names names);

  void end(const Answer& answer) final;
  [[nodiscard]] Json whole(const Answer& answer) const final;

 protected:
  [[nodiscard]] virtual Json whole_choice(const Answer& answer, const Choice& choice) const = 0;
  [[nodiscard]] const TextRequest& request() const { return request_; }

  void send_choice(const Answer& answer, Json choice, const char* reason = nullptr);

 private:
  [[nodiscard]] Json envelope(const Answer& answer, const char* object, Json choices) const;

  Call& call_;
  const TextRequest& request_;
  Names names_;
  bool streams_usage_;
};

}  // namespace minnow::server
