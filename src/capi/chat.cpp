#include <atomic>
#include <memory>

#include "base/per_process.h"
#include "capi/arguments.h"
#include "capi/boundary.h"
#include "engine/chat_model.h"
#include "engine/known_drafters.h"

struct minnow_model {
  std::shared_ptr<minnow::engine::ChatModel> loaded;
};

struct minnow_chat {
  std::shared_ptr<minnow::engine::ChatModel> loaded;
  std::shared_ptr<minnow::engine::PictureDecoder> picture_decoder;
  std::atomic<bool> busy{false};
};

namespace minnow::capi {
namespace {

// Each waiting reply has a thread of the caller's, so their number needs no limit of ours.
constexpr int kUnlimitedQueue = 1 << 30;

llm::LogitBias read_logit_bias(Arguments& request) {
  llm::LogitBias biases;
  const Json* given = request.find("logit_bias");
  if (given == nullptr) return biases;
  const auto fault = [&] {
    return request.fault(
        "logit_bias",
        fmt::format("an object from token ids to numbers from -{0} to {0}", engine::kMaxUserBias));
  };
  if (!given->is_object()) throw fault();
  for (const auto& [key, bias] : given->get_ref<const Json::object_t&>()) {
    const std::optional<llm::TokenId> id = engine::parse_token_id(key);
    if (!id || !bias.is_number() || std::abs(bias.get<double>()) > engine::kMaxUserBias)
      throw fault();
    biases.emplace_back(*id, engine::bias_from_user(bias.get<float>()));
  }
  return biases;
}

void read_reply_options(Arguments& request, engine::ChatRequest& options) {
  request.read("max_tokens", options.max_tokens);
  request.read("ignore_eos", options.ignore_eos);
  request.read("thinking_budget", options.thinking_budget);
  request.read("temperature", options.sampling.temperature);
  request.read("top_k", options.sampling.top_k);
  request.read("top_p", options.sampling.top_p);
  request.read("min_p", options.sampling.min_p);
  request.read("repeat_penalty", options.sampling.repeat_penalty);
  request.read("presence_penalty", options.sampling.presence_penalty);
  request.read("frequency_penalty", options.sampling.frequency_penalty);
  request.read("seed", options.sampling.seed);
  request.read("cache_salt", options.cache_scope);
  options.sampling.logit_bias = read_logit_bias(request);
  if (const Json* stop = request.find("stop")) {
    // Iterating over a string gives that string.
    for (const Json& item : *stop) {
      if (!item.is_string() || stop->is_object())
        throw request.fault("stop", "a string or a list of strings");
      options.stop.push_back(item.get<std::string>());
    }
  }
}

/// As in OpenAI's chats, asking for alternatives implies asking for the scores.
std::optional<int> read_logprobs(Arguments& request) {
  int alternatives = 0;
  request.read("top_logprobs", alternatives);
  bool wanted = alternatives != 0;
  request.read("logprobs", wanted);
  return wanted ? std::optional(alternatives) : std::nullopt;
}

engine::OutputRequest read_output_request(Arguments& request) {
  engine::OutputRequest output;
  if (Json* schema = request.find("schema")) output.schema = std::move(*schema);
  if (Json* tools = request.find("tools")) output.tools = engine::Tools(std::move(*tools));
  std::string choice = "auto";
  request.read("tool_choice", choice);
  output.choose_tool(choice);
  return output;
}

engine::ChatRequest read_chat_request(Arguments request, std::span<const minnow_image> images) {
  engine::ChatRequest chat;
  read_reply_options(request, chat);
  chat.logprobs = read_logprobs(request);
  chat.output = read_output_request(request);
  Json* messages = request.find("messages");
  std::optional<std::string> raw;
  request.read("prompt", raw);
  request.read("thinking", chat.thinking);
  request.read("continue_final_message", chat.continue_final_message);
  request.finish();
  if (raw.has_value() == (messages != nullptr))
    throw request.fault("messages", "given, or else 'prompt'");
  if (raw) {
    if (chat.continue_final_message)
      throw request.fault("continue_final_message", "left out with 'prompt'");
    chat.input = engine::RawPrompts{*std::move(raw)};
    return chat;
  }
  std::vector<engine::Pixels> pixels;
  for (const minnow_image& image : images)
    pixels.push_back(std::make_shared<const image::Image>(copy_image(image)));
  chat.input = engine::Messages(std::move(*messages), pixels);
  return chat;
}

Json describe_reply(const engine::ChatReply& reply) {
  const llm::ReplyStats& stats = reply.stats;
  return {{"text", reply.text},
          {"reasoning", reply.reasoning},
          {"tool_calls", engine::calls_json(reply.calls)},
          {"ids", reply.ids},
          {"finish_reason", finish_reason(reply.ending)},
          {"stats",
           {{"prompt_tokens", stats.prompt_tokens},
            {"cached_tokens", stats.cached_tokens},
            {"drafted", stats.drafted},
            {"accepted", stats.accepted},
            {"prefill_s", stats.prefill_seconds},
            {"decode_s", stats.decode_seconds}}}};
}

void stream_text(const minnow_callbacks& callbacks, const engine::ReplyEvent& event) {
  if (callbacks.on_text == nullptr) return;
  if (const auto* piece = std::get_if<engine::Text>(&event)) {
    callbacks.on_text(callbacks.user, piece->text.c_str(), piece->text.size(), 0);
  } else if (const auto* thought = std::get_if<engine::Reasoning>(&event)) {
    callbacks.on_text(callbacks.user, thought->text.c_str(), thought->text.size(), 1);
  }
}

Json answer_request(minnow_chat& chat, Arguments arguments, std::span<const minnow_image> images,
                    const minnow_callbacks& callbacks) {
  engine::ChatRequest request = read_chat_request(std::move(arguments), images);
  request.picture_decoder = chat.picture_decoder;
  const bool is_scored = request.logprobs.has_value();
  engine::ReplyStream stream = chat.loaded->start(std::move(request), make_monitor(callbacks));
  const engine::ChatReply reply =
      stream.finish([&](const engine::ReplyEvent& event) { stream_text(callbacks, event); });
  Json described = describe_reply(reply);
  if (is_scored) described["logprobs"] = engine::scores_json(reply.scores);
  return described;
}

minnow_model load_chat_model(const char* name, Arguments options, const Monitor& monitor) {
  engine::ModelRequest request = read_model_request(&required(name, "name"), options);
  options.read("context", request.flags.context);
  options.read("kv", request.flags.kv);
  options.read("repairs", request.flags.repairs);
  options.read("rope_scaling", request.flags.rope_scaling);
  options.read("image_pixels", request.flags.image_pixels);
  options.read("draft", request.flags.draft);
  options.read("draft_depth", request.flags.draft_depth);
  options.read("prompt_cache", request.flags.prompt_cache);
  options.read("prompt_cache_mb", request.flags.prompt_cache_mb);
  options.finish();
  engine::validate(request.flags);
  check_cancel(monitor.cancel);
  const auto model = engine::load_model(request, monitor);
  engine::fetch_known_drafter(request, model->settings(), monitor);
  const engine::ChatModelOptions chat_options{
      .scheduling = {.queue = kUnlimitedQueue}, .offline = request.offline, .name = request.model};
  return {own_in_this_process(std::make_unique<engine::ChatModel>(model, chat_options, monitor))};
}

}  // namespace
}  // namespace minnow::capi

namespace capi = minnow::capi;

minnow_status minnow_model_load(const char* name, const char* options,
                                const minnow_callbacks* callbacks, minnow_model** model) {
  return capi::guarded([&] {
    minnow_model*& made = capi::result(model, "model");
    const minnow::Monitor monitor = capi::make_monitor(capi::read_callbacks(callbacks));
    made = new minnow_model(capi::load_chat_model(name, {options, "options"}, monitor));
  });
}

void minnow_model_free(minnow_model* model) { delete model; }

minnow_status minnow_model_describe(const minnow_model* model, char** facts) {
  return capi::guarded([&] {
    char*& text = capi::result(facts, "facts");
    const minnow::llm::Model& loaded = capi::required(model, "model").loaded->model();
    text = capi::hand_over(minnow::dump_json({{"model_type", loaded.facts().model_type},
                                              {"context", loaded.context()},
                                              {"vocabulary", loaded.architecture().vocabulary},
                                              {"sees_images", loaded.facts().sees_images},
                                              {"repairs", loaded.facts().repairs},
                                              {"backend", loaded.backend()->name()},
                                              {"device", loaded.backend()->device()},
                                              {"threads", loaded.backend()->threads()}}));
  });
}

minnow_status minnow_model_tokenize(const minnow_model* model, const char* text, size_t length,
                                    int32_t** ids, size_t* count) {
  return capi::guarded([&] {
    int32_t*& first = capi::result(ids, "ids");
    size_t& total = capi::result(count, "count");
    const std::string_view given(length == 0 ? "" : &capi::required(text, "text"), length);
    const auto encoded = capi::required(model, "model").loaded->model().tokenizer().encode(given);
    first = static_cast<int32_t*>(capi::hand_over(std::as_bytes(std::span(encoded))));
    total = encoded.size();
  });
}

minnow_status minnow_chat_new(const minnow_model* model, const minnow_callbacks* callbacks,
                              minnow_chat** chat) {
  return capi::guarded([&] {
    minnow_chat*& made = capi::result(chat, "chat");
    (void)capi::read_callbacks(callbacks);  // Nothing here takes long, but a wrong size is refused.
    made = new minnow_chat{capi::required(model, "model").loaded,
                           std::make_shared<minnow::engine::PictureDecoder>()};
  });
}

void minnow_chat_free(minnow_chat* chat) { delete chat; }

minnow_status minnow_chat_reply(minnow_chat* chat, const char* request, const minnow_image* images,
                                size_t image_count, const minnow_callbacks* callbacks,
                                char** reply) {
  return capi::guarded([&] {
    char*& text = capi::result(reply, "reply");
    const capi::Exclusive turn(capi::required(chat, "chat").busy);
    if (image_count > 0) capi::required(images, "images");
    text = capi::hand_over(minnow::dump_json(
        capi::answer_request(*chat, {&capi::required(request, "request"), "request"},
                             {images, image_count}, capi::read_callbacks(callbacks))));
  });
}
