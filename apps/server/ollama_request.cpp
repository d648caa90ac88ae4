#include "server/ollama_request.h"

#include <algorithm>
#include <limits>
#include <list>

#include "base/ascii.h"
#include "server/history.h"
#include "server/output_format.h"
#include "server/unread_fields.h"

namespace minnow::server {
namespace {

constexpr int kDefaultRepeatWindow = 64;
constexpr int kLargestOption = std::numeric_limits<int>::max();

// In Ollama a value of 0 or less switches most of these off.
llm::SamplingOptions read_ollama_sampling(const Field& options) {
  const auto positive = [&](const char* name, float most) {
    const std::optional<float> value = options[name].number(0, most);
    return value > 0.0F ? value : std::nullopt;
  };
  llm::SamplingOptions sampling{.temperature = options["temperature"].number(0, 100),
                                .top_p = options["top_p"].number(0, 1),
                                .min_p = options["min_p"].number(0, 1),
                                .repeat_penalty = positive("repeat_penalty", llm::kMaxPenalty),
                                .presence_penalty = options["presence_penalty"].number(-100, 100),
                                .frequency_penalty = options["frequency_penalty"].number(-100, 100),
                                .seed = options["seed"].seed(),
                                .typical = positive("typical_p", 1)};
  if (const auto tail_free = positive("tfs_z", 100))
    sampling.tail_free = std::min(*tail_free, 1.0F);
  if (const auto top_k = options["top_k"].integer(-1, kLargestOption)) {
    sampling.top_k = std::max(static_cast<int>(*top_k), 0);
  }
  const std::optional<int64_t> window = options["repeat_last_n"].integer(-1, kLargestOption);
  if (window == 0) {
    sampling.repeat_penalty = 1;
  } else if (window || sampling.repeat_penalty) {
    sampling.penalty_window = std::max(static_cast<int>(window.value_or(kDefaultRepeatWindow)), 0);
  }
  return sampling;
}

void read_ollama_options(const Field& options, OllamaRequest& request) {
  if (options.object() == nullptr) return;
  engine::ChatRequest& chat = request.text.chat;
  chat.sampling = read_ollama_sampling(options);
  read_stop_strings(options["stop"], chat);
  if (const int64_t tokens = options["num_predict"].integer(-2).value_or(0); tokens != 0) {
    chat.max_tokens = tokens < 0 ? kNoLimit : tokens;
  }
  if (const int64_t tokens = options["num_ctx"].integer(-1).value_or(0); tokens > 0) {
    request.num_ctx = tokens;
  }
  static const FieldNames applied = {"temperature",
                                     "top_k",
                                     "top_p",
                                     "min_p",
                                     "typical_p",
                                     "tfs_z",
                                     "repeat_penalty",
                                     "repeat_last_n",
                                     "presence_penalty",
                                     "frequency_penalty",
                                     "seed",
                                     "stop",
                                     "num_predict",
                                     "num_ctx"};
  for (const std::string& name : unread_fields(options, applied)) {
    request.text.ignored.push_back("options." + name);
  }
}

void read_think(const Field& think, engine::ChatRequest& chat) {
  if (!think.is_text()) {
    chat.thinking = think.flag();
    return;
  }
  const std::string effort = think.word({"low", "medium", "high", "max"});
  chat.template_variables = {{"reasoning_effort", effort == "max" ? "high" : effort}};
  chat.thinking = true;
}

/// Most clients give calls no ids, which templates need to tie a result to its call.
class CallPairer {
 public:
  [[nodiscard]] Json read_calls(const Field& calls) {
    open_.clear();
    Json read = Json::array();
    for (const Field& call : calls.items()) {
      const Field function = call.required()["function"].required();
      std::string id = call["id"].text_or("");
      if (id.empty()) id = fmt::format("call_{}", ++unnamed_);
      open_.push_back({id, function["name"].text()});
      const Field arguments = function["arguments"];
      read.push_back(
          make_tool_call(id, open_.back().name, arguments ? arguments.copy() : Json::object()));
    }
    return read;
  }

  /// Gives `result` the id and the name of the first open call that `given` fits.
  void pair(const Field& given, Json& result) {
    std::string id = given["tool_call_id"].text_or("");
    std::string name = given["tool_name"].or_else(given["name"]).text_or("");
    const auto call = std::ranges::find_if(open_, [&](const OpenCall& open) {
      return !id.empty() ? open.id == id : name.empty() || open.name == name;
    });
    if (call != open_.end()) {
      id = call->id;
      name = call->name;
      open_.erase(call);
    }
    if (!id.empty()) result["tool_call_id"] = id;
    if (!name.empty()) result["name"] = name;
  }

 private:
  struct OpenCall {
    std::string id;
    std::string name;
  };

  std::list<OpenCall> open_;
  int64_t unnamed_ = 0;
};

}  // namespace

int64_t OllamaRequest::prompt_limit(const llm::Model& model) const {
  return std::min(room_for_prompt(model, text.chat), num_ctx.value_or(kNoLimit));
}

OllamaRequest read_ollama_fields(const Field& body) {
  OllamaRequest request{.text = {.stream = body["stream"].flag().value_or(true)},
                        .truncates = body["truncate"].flag().value_or(true)};
  engine::ChatRequest& chat = request.text.chat;
  read_ollama_options(body["options"], request);
  chat.output.schema = read_ollama_format(body["format"]);
  read_think(body["think"], chat);
  const auto alternatives = body["top_logprobs"].integer(0, engine::kMaxAlternatives).value_or(0);
  if (body["logprobs"].flag().value_or(false)) chat.logprobs = alternatives;
  return request;
}

Json read_ollama_content(const Field& text, const Field& images) {
  Json parts = Json::array();
  for (const Field& image : images.items()) {
    const std::string& data = image.text();
    // The format is known by the file's own bytes, whatever type the URL states.
    parts.push_back(make_image_part(data.starts_with("data:") ? data : "data:;base64," + data));
  }
  if (parts.empty()) return text.text_or("");
  if (!text.text_or("").empty()) parts.push_back(make_text_part(text.text()));
  return parts;
}

Json read_ollama_messages(const Field& messages) {
  Json read = Json::array();
  CallPairer pairer;
  for (const Field& given : messages.items()) {
    given.required().check_spelling({"role", "content"});
    Json message{{"role", lower_case(given["role"].text())},
                 {"content", read_ollama_content(given["content"], given["images"])}};
    if (const Field thinking = given["thinking"]; !thinking.text_or("").empty()) {
      message["reasoning_content"] = thinking.text();
    }
    if (!given["tool_calls"].items().empty()) {
      message["tool_calls"] = pairer.read_calls(given["tool_calls"]);
    }
    if (message["role"] == "tool") pairer.pair(given, message);
    read.push_back(std::move(message));
  }
  return read;
}

}  // namespace minnow::server
