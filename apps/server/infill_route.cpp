// /infill, as llama-server defines it.

#include "engine/infill.h"
#include "server/answer.h"

namespace minnow::server {
namespace {

constexpr size_t kMaxResponseFields = 64;

class InfillFormat final : public AnswerFormat {
 public:
  InfillFormat(Call& call, const Field& wanted) : call_(call) {
    for (const Field& path : wanted.items()) wanted_.push_back(path.text());
    if (wanted_.size() > kMaxResponseFields) {
      wanted.refuse(fmt::format("has more than {} items", kMaxResponseFields));
    }
  }

  void note_cut(bool is_cut) { is_cut_ = is_cut; }

  void begin(const Answer& /*answer*/) override {}

  void extend_block(const Answer& /*answer*/, const Choice& /*choice*/, std::string_view text,
                    Scores /*scores*/) override {
    if (!text.empty()) call_.send({{"index", 0}, {"content", text}, {"stop", false}});
  }

  void end(const Answer& answer) override { call_.send(summary(answer, "")); }

  [[nodiscard]] Json whole(const Answer& answer) const override {
    return summary(answer, answer.choices.front().joined(Block::Kind::kText));
  }

 private:
  static Json timings(const Answer& answer) {
    Json all{{"cache_n", answer.usage.cached}};
    const auto add = [&](const std::string& stage, int64_t tokens, const std::string& ours) {
      const double milliseconds = 1000 * answer.speed.at(ours + "_s").get<double>();
      all[stage + "_n"] = tokens;
      all[stage + "_ms"] = milliseconds;
      all[stage + "_per_token_ms"] = tokens > 0 ? milliseconds / static_cast<double>(tokens) : 0;
      all[stage + "_per_second"] = answer.speed.at(ours + "_tok_s");
    };
    add("prompt", answer.usage.prompt - answer.usage.cached, "prefill");
    add("predicted", answer.usage.generated, "decode");
    return all;
  }

  static const char* stop_type(Ending ending) {
    if (ending == Ending::kLength) return "limit";
    return ending == Ending::kStopString ? "word" : "eos";
  }

  [[nodiscard]] Json summary(const Answer& answer, const std::string& content) const {
    const Choice& choice = answer.choices.front();
    Json all{{"index", 0},
             {"content", content},
             {"stop", true},
             {"model", answer.model},
             {"stop_type", stop_type(choice.ending)},
             {"stopping_word", choice.stop_string},
             {"truncated", is_cut_},
             {"tokens_evaluated", answer.usage.prompt},
             {"tokens_predicted", answer.usage.generated},
             {"tokens_cached", answer.usage.cached},
             {"timings", timings(answer)}};
    if (wanted_.empty()) return all;
    const Json by_path = all.flatten();
    Json chosen = Json::object();
    for (const std::string& path : wanted_) {
      if (all.contains(path)) chosen[path] = all[path];
      if (by_path.contains("/" + path)) chosen[path] = by_path["/" + path];
    }
    return chosen;
  }

  Call& call_;
  std::vector<std::string> wanted_;  // Such as "timings/prompt_n". With none, all are sent.
  bool is_cut_ = false;
};

}  // namespace

void infill(Call& call, const Field& body) {
  TextRequest request = read_shared_fields(body);
  engine::Gap gap{body["input_prefix"].text(), body["input_suffix"].text(),
                  body["prompt"].text_or("")};
  for (const Field& file : body["input_extra"].items()) {
    gap.others.push_back({file.required()["filename"].text_or("file"), file["text"].text()});
  }
  // Editors always send these. They only end a suggestion sooner, or choose among settings.
  for (const char* name : {"n_indent", "samplers", "t_max_prompt_ms", "t_max_predict_ms"}) {
    if (body[name]) request.ignored.emplace_back(name);
  }
  InfillFormat format(call, body["response_fields"]);
  request.prepare = [&](const engine::ChatModel& loaded) {
    const llm::Model& model = loaded.model();
    format.note_cut(engine::ask_to_fill(request.chat, model, std::exchange(gap, {}),
                                        room_for_prompt(model, request.chat)));
  };
  answer(call, body, request, format);
}

}  // namespace minnow::server
