#include "base/files.h"
#include "base/json.h"
#include "base/line_ends.h"
#include "base/utf8.h"
#include "cli/chat/chat.h"
#include "cli/chat/chat_file.h"
#include "cli/checkpoint_choice.h"
#include "cli/command.h"
#include "cli/npy.h"
#include "cli/reply_printer.h"
#include "engine/chat_model.h"
#include "engine/image_files.h"
#include "engine/known_drafters.h"

namespace minnow::cli {
namespace {

constexpr int64_t kMaxPipedBytes = int64_t{16} << 20;
constexpr int64_t kMaxSchemaFileBytes = int64_t{8} << 20;  // Far more than a schema's own limit.

/// For arguments and JSON, which are UTF-8 as a rule even when the piped text is not.
std::string decode_unless_utf8(std::string bytes, std::string_view encoding,
                               std::string_view source) {
  const bool is_plain_utf8 =
      !has_byte_order_mark(bytes) && is_valid_utf8(bytes) && bytes.find('\0') == std::string::npos;
  if (is_plain_utf8) return bytes;
  try {
    return decode_text(std::move(bytes), encoding);
  } catch (const Error& error) {
    throw error.within(source);
  }
}

/// Throws if a reply under a schema was ended before its value was whole.
void check_answer_is_whole(const engine::ChatReply& reply) {
  if (reply.ending == engine::Ending::kCancelled) return;
  const bool was_cut = reply.ending == engine::Ending::kLength || reply.stop_string;
  // A number parses wherever it is cut.
  const Json answer = Json::parse(reply.text, nullptr, /*allow_exceptions=*/false);
  if (!was_cut || !(answer.is_discarded() || answer.is_number())) return;
  throw Error(ErrorCode::kInvalidArgument, "the answer does not fit the schema: {} cut it short",
              reply.stop_string ? "a --stop string" : "the limit on tokens");
}

/// Ids separated by commas or spaces, as `tokenize` or a JSON array gives them.
std::vector<llm::TokenId> parse_ids(std::string_view text) {
  constexpr std::string_view kSeparators = ", \t\r\n[]";
  std::vector<llm::TokenId> ids;
  for (size_t at = text.find_first_not_of(kSeparators); at != std::string_view::npos;) {
    const size_t end = text.find_first_of(kSeparators, at);
    ids.push_back(parse_number(text.substr(at, end - at), 0, std::numeric_limits<int>::max()));
    at = text.find_first_not_of(kSeparators, end);
  }
  if (ids.empty()) throw UsageError("expected token ids such as 1,2,3");
  return ids;
}

/// From "ID=BIAS".
llm::LogitBias::value_type parse_bias(std::string_view word) {
  const size_t sign = word.find('=');
  const std::optional<llm::TokenId> id = engine::parse_token_id(word.substr(0, sign));
  if (!id || sign == std::string_view::npos) {
    throw UsageError("expected a token id and its bias, such as 42=-100");
  }
  const float bias =
      parse_number(word.substr(sign + 1), -engine::kMaxUserBias, engine::kMaxUserBias);
  return {*id, engine::bias_from_user(bias)};
}

Json read_json_argument(const std::string& path, std::string_view encoding) {
  return parse_json(decode_unless_utf8(read_file(path, kMaxSchemaFileBytes), encoding, path), path);
}

engine::Tools read_tools_file(const std::string& path, std::string_view encoding) {
  Json tools = read_json_argument(path, encoding);
  try {
    return engine::Tools(std::move(tools));
  } catch (const Error& error) {
    throw error.within(path);
  }
}

/// The file may also hold OpenAI's `response_format`, or just its `json_schema`.
Json read_schema(const std::string& path, std::string_view encoding) {
  Json schema = read_json_argument(path, encoding);
  for (const char* wrapper : {"json_schema", "schema"}) {
    if (schema.contains(wrapper)) schema = Json(schema[wrapper]);
  }
  if (!schema.is_object()) {
    throw Error(ErrorCode::kInvalidArgument, "{}: a schema must be a JSON object", path);
  }
  try {
    engine::check_schema(schema);
  } catch (const Error& error) {
    throw error.within(path);
  }
  if (!schema.empty() && !engine::constrains_answer(schema)) {
    throw Error(
        ErrorCode::kInvalidArgument,
        R"({}: any JSON fits this schema; it needs a keyword such as "type" or "properties")",
        path);
  }
  return schema;
}

Json reply_json(const engine::ChatReply& reply, const engine::ReadPrompt& prompt,
                const Backend& backend, double load_seconds) {
  return {{"text", reply.text},
          {"reasoning", reply.reasoning},
          {"prompt_text", prompt.text},
          {"prompt_ids", prompt.ids},
          {"ids", reply.ids},
          {"finish_reason", finish_reason(reply.ending)},
          {"stats",
           {{"load_s", load_seconds},
            {"prefill_s", reply.stats.prefill_seconds},
            {"decode_s", reply.stats.decode_seconds},
            {"cached_tokens", reply.stats.cached_tokens},
            {"drafted", reply.stats.drafted},
            {"accepted", reply.stats.accepted},
            {"backend", backend.name()},
            {"isa", backend.device()}}}};
}

class RunCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& shared) override {
    declare_model(options, model_);
    options.text("PROMPT", "", prompt_, "Follows any piped input; with neither, a chat starts");
    checkpoint_.declare(options, "ask|keep|drop");
    declare_input(options, shared.settings);
    declare_reply(options, shared.settings);
    declare_sampling(options);
    declare_drafting(options, shared.settings);
    declare_prompt_cache(options, shared.settings);
    options.examples(
        "Examples:\n"
        "  minnow run HuggingFaceTB/SmolLM2-135M-Instruct \"Why is the sky blue?\"\n"
        "  git diff | minnow run MODEL \"Write a commit message.\"\n"
        "  minnow run MODEL --image photo.jpg \"What is this?\"");
  }

  void run(const SharedFlags& shared, Console& console) override {
    const bool chats = !prompt_ && !ids_ && !messages_file_ && Console::input_is_terminal();
    check_flags(chats, shared.json);
    read_inputs(chats, console);

    const Stopwatch watch;
    checkpoint_.settle(shared.request(model_), console);
    const auto model = engine::load_model(shared.request(model_), console.monitor());
    if (shared.settings.thinking == true && !ids_ && !is_raw(*model) &&
        !model->chat_template().knows_thinking()) {
      console.warn("--thinking on has no effect: this model's chat template has no such switch");
    }
    engine::fetch_known_drafter(shared.request(model_), model->settings(), console.monitor());
    engine::ChatModelOptions options{.offline = shared.offline, .name = model_};
    if (!chats) options.scheduling.cache_budget = 0;
    engine::ChatModel loaded(model, std::move(options), console.monitor());
    if (chats) {
      return chat(loaded, request_,
                  {model_,
                   {messages_, saved_settings_},
                   resumed_file_.value_or(""),
                   image_urls_,
                   encoding()},
                  console);
    }
    reply_once(loaded, watch.seconds(), shared.json, console);
    loaded.finish_saving(console.monitor());
  }

 private:
  void declare_input(Options& options, llm::Overrides& settings) {
    options.group("Input");
    options.text("--system", "TEXT", system_, "The system message");
    options.list("--image", "FILE", image_files_,
                 "A picture: JPEG, PNG, HEIC and others; repeatable");
    options.number("--image-pixels", settings.image_pixels,
                   "Pictures with more pixels are scaled down to this many", 1);
    options.text("--messages", "FILE", messages_file_,
                 "A JSON array of OpenAI-style messages, or a saved chat; - is standard input");
    options.text("--resume", "FILE", resumed_file_, "Go on with a saved chat, on the terminal");
    options.flag("--continue", request_.continue_final_message,
                 "Go on with the last of --messages, in place of answering it");
    options.text("--encoding", "NAME", encoding_,
                 "Of text that is not UTF-8 and has no byte-order mark, such as GBK");
    options.flag("--raw", raw_, "Continue the text as it is, with no chat template");
    options.custom("--prompt-ids", "1,2,3", "Continue exactly these tokens",
                   [this](const std::string& word) { ids_ = parse_ids(word); });
  }

  void declare_reply(Options& options, llm::Overrides& settings) {
    options.group("Reply");
    options.number("--max-tokens", request_.max_tokens,
                   "Most tokens to generate, reasoning included");
    options.list("--stop", "TEXT", request_.stop, "End before this text; repeatable");
    options.flag("--ignore-eos", request_.ignore_eos, "Go on past the model's end tokens");
    options.choice("--thinking", "on|off", "Whether the model reasons before it answers",
                   [&settings](const std::string& word) { settings.thinking = word == "on"; });
    options.number("--thinking-budget", request_.thinking_budget,
                   "Tokens of reasoning after which the model must answer");
    options.text("--schema", "FILE", schema_file_, "A JSON Schema that the answer must fit");
    options.text("--tools", "FILE", tools_file_,
                 "A JSON array of OpenAI-style tools; each call is printed as a line of JSON");
    options.custom("--tool-choice", "WORD", "auto, none, required, or the tool that must be called",
                   [this](const std::string& word) { request_.output.choose_tool(word); });
    options.number("--logprobs", request_.logprobs,
                   "With --json: each token's log probability, and those of the N likeliest", 0,
                   engine::kMaxAlternatives);
    options.text("--logits", "FILE.npy", logits_path_,
                 "Write the raw logits: float32 [generated tokens, vocabulary]");
  }

  void declare_sampling(Options& options) {
    llm::SamplingOptions& sampling = request_.sampling;
    options.group("Sampling (defaults come from the bundle)");
    options.number("--temperature", sampling.temperature, "0 always takes the likeliest token");
    options.number("--top-k", sampling.top_k, "Keep the N likeliest tokens; 0 keeps all");
    options.number("--top-p", sampling.top_p, "Keep the likeliest tokens that sum to X", 0, 1);
    options.number("--min-p", sampling.min_p, "Drop tokens under X times the likeliest", 0, 1);
    options.number("--repeat-penalty", sampling.repeat_penalty, "Above 1 discourages repeats");
    options.number("--presence-penalty", sampling.presence_penalty,
                   "Taken from the logit of a token already in the reply", -100, 100);
    options.number("--frequency-penalty", sampling.frequency_penalty,
                   "The same, for each time that it is there", -100, 100);
    options
        .custom("--logit-bias", "ID=X", "Added to a token's logit; -100 bans it; repeatable",
                [&sampling](const std::string& word) {
                  sampling.logit_bias.push_back(parse_bias(word));
                })
        .repeats = true;
    options.number("--seed", sampling.seed, "Makes sampling repeatable");
  }

  [[nodiscard]] bool needs_template() const {
    return system_ || messages_file_ || !image_files_.empty();
  }

  [[nodiscard]] bool is_raw(const llm::Model& model) const {
    return raw_ || (!model.settings().use_template && !needs_template() && !tools_file_);
  }

  void check_flags(bool chats, bool json) const {
    check_usage([this] {
      request_.sampling.validate();
      (void)decode_text("", encoding());
    });
    if (ids_ && (prompt_ || needs_template())) {
      throw UsageError("--prompt-ids cannot go with PROMPT, --system, --messages or --image");
    }
    if (raw_ && needs_template()) {
      throw UsageError("--raw cannot go with --system, --messages or --image");
    }
    if (resumed_file_ && !chats) {
      throw UsageError(
          "--resume starts a chat, so it needs a terminal and no PROMPT; for one reply, give the "
          "file to --messages");
    }
    if (chats && (json || raw_ || logits_path_)) {
      throw UsageError("--json, --raw and --logits need a prompt");
    }
    if (tools_file_ && (chats || raw_ || ids_)) {
      throw UsageError(
          "--tools needs a prompt or --messages, and cannot go with --raw or --prompt-ids");
    }
    if (request_.logprobs && !json) throw UsageError("--logprobs needs --json");
    if (request_.continue_final_message && (!messages_file_ || prompt_ || !image_files_.empty())) {
      throw UsageError("--continue needs --messages, and cannot go with PROMPT or --image");
    }
  }

  [[nodiscard]] bool messages_are_piped() const {
    return messages_file_ == "-" || messages_file_ == "/dev/stdin";
  }

  /// Comes before the model is loaded, so that a wrong file is refused at once.
  void read_inputs(bool chats, Console& console) {
    if (logits_path_) logits_.emplace(*logits_path_);
    if (schema_file_) request_.output.schema = read_schema(*schema_file_, encoding());
    if (tools_file_) request_.output.tools = read_tools_file(*tools_file_, encoding());
    for (std::string& stop : request_.stop) stop = decode_unless_utf8(stop, encoding(), "--stop");
    if (ids_) return;
    for (const std::string& file : image_files_)
      image_urls_.push_back(engine::image_file_url(file));
    if (messages_file_) read_messages_file(console);
    if (resumed_file_) {
      SavedChat saved = read_chat(*resumed_file_, console.monitor());
      messages_ = std::move(saved.messages);
      saved_settings_ = std::move(saved.settings);
    }
    if (system_) {
      set_system_message(messages_, decode_unless_utf8(*system_, encoding(), "--system"));
    }
    if (chats || request_.continue_final_message) return;

    text_ = read_text(console);
    if (!text_.empty() || !image_urls_.empty()) {
      messages_.push_back(engine::user_message(text_, image_urls_));
    } else if (!messages_file_) {
      throw UsageError("no prompt: give one as an argument, or pipe it in");
    }
  }

  [[nodiscard]] std::string encoding() const { return encoding_.value_or(""); }

  void read_messages_file(Console& console) {
    const bool piped = messages_are_piped();
    const std::string source = piped ? "standard input" : *messages_file_;
    std::string bytes =
        piped ? console.read_input(kMaxChatBytes) : read_file(source, kMaxChatBytes);
    messages_ = parse_chat(decode_unless_utf8(std::move(bytes), encoding(), source), source,
                           console.monitor())
                    .messages;
  }

  /// Any piped input, then PROMPT.
  [[nodiscard]] std::string read_text(Console& console) const {
    std::string prompt = decode_unless_utf8(prompt_.value_or(""), encoding(), "PROMPT");
    if (Console::input_is_terminal() || messages_are_piped()) return prompt;
    std::string piped = console.read_input(kMaxPipedBytes);
    if (image::is_picture_file(piped)) {
      throw Error(ErrorCode::kInvalidArgument, "standard input is a picture; use --image FILE");
    }
    try {
      piped = decode_text(std::move(piped), encoding());
    } catch (const Error& error) {
      throw error.within("standard input");
    }
    if (raw_) return piped + prompt;
    piped = with_line_feeds(piped);
    piped.erase(piped.find_last_not_of('\n') + 1);
    return piped + (piped.empty() || prompt.empty() ? "" : "\n\n") + prompt;
  }

  /// It uses up the messages.
  [[nodiscard]] engine::ChatRequest make_request(const llm::Model& model) {
    engine::ChatRequest request = request_;
    request.keep_logits = logits_.has_value();
    if (ids_) {
      request.input = engine::RawPrompts{*ids_};
    } else if (is_raw(model)) {
      request.input = engine::RawPrompts{text_};
    } else {
      request.input = engine::Messages(std::move(messages_), {}, messages_file_.value_or(""));
    }
    return request;
  }

  void reply_once(engine::ChatModel& loaded, double load_seconds, bool json, Console& console) {
    const llm::Model& model = loaded.model();
    engine::ChatRequest request = make_request(model);
    ReplyPrinter printer(console, request);
    engine::ReplyStream stream = loaded.start(std::move(request), console.monitor());
    const engine::ChatReply reply = stream.finish([&](const engine::ReplyEvent& event) {
      const auto* token = std::get_if<engine::Token>(&event);
      if (logits_ && token != nullptr) logits_->add_row(token->logits);
      if (!json) printer.show(event);
    });
    if (logits_ && reply.ending != engine::Ending::kCancelled) logits_->commit();
    if (!json) printer.finish(reply, model.context());
    if (schema_file_) check_answer_is_whole(reply);
    if (!json) return;
    Json object = reply_json(reply, stream.prompts()[0], *model.backend(), load_seconds);
    if (tools_file_) object["tool_calls"] = engine::calls_json(reply.calls);
    if (request_.logprobs) object["logprobs"] = engine::scores_json(reply.scores);
    console.print_json(object);
  }

  std::string model_;
  std::optional<std::string> prompt_;
  std::optional<std::string> system_;
  std::optional<std::string> messages_file_;
  std::optional<std::string> resumed_file_;
  std::optional<std::string> schema_file_;
  std::optional<std::string> tools_file_;
  std::optional<std::string> encoding_;
  std::optional<std::string> logits_path_;
  std::optional<std::vector<llm::TokenId>> ids_;
  std::vector<std::string> image_files_;
  bool raw_ = false;
  CheckpointChoice checkpoint_;
  engine::ChatRequest request_;  // With no input.

  // What read_inputs() makes of the above.
  std::string text_;
  Json messages_ = Json::array();
  std::map<std::string, std::string> saved_settings_;
  std::vector<std::string> image_urls_;
  std::optional<LogitsFile> logits_;
};

}  // namespace

std::unique_ptr<Command> make_run_command() { return std::make_unique<RunCommand>(); }

}  // namespace minnow::cli
