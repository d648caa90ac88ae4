#include <atomic>
#include <memory>

#include "capi/arguments.h"
#include "capi/boundary.h"
#include "engine/drafting.h"
#include "engine/messages.h"
#include "engine/structured.h"
#include "llm/conversation.h"

struct minnow_model {
  std::shared_ptr<const minnow::llm::Model> model;
  std::shared_ptr<const minnow::engine::OutputPlanner> planner;
  bool offline = false;
};

struct minnow_chat {
  minnow::llm::Conversation conversation;
  std::shared_ptr<const minnow::engine::OutputPlanner> planner;
  minnow::engine::PromptMaker prompts;
  std::atomic<bool> busy{false};
};

namespace minnow::capi {
namespace {

llm::ReplyOptions read_reply_options(Arguments& request) {
  llm::ReplyOptions options;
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
  options.sampling.validate();
  if (const Json* stop = request.find("stop")) {
    // Iterating over a string gives that string.
    for (const Json& item : *stop) {
      if (!item.is_string() || stop->is_object())
        throw request.fault("stop", "a string or a list of strings");
      options.stop.push_back(item.get<std::string>());
    }
  }
  return options;
}

engine::OutputRequest read_output_request(Arguments& request) {
  engine::OutputRequest output{.schema = request.find("schema"), .tools = request.find("tools")};
  std::string choice = "auto";
  request.read("tool_choice", choice);
  if (choice == "none") {
    output.tool_choice = engine::ToolChoice::kNone;
  } else if (choice != "auto") {
    output.tool_choice = engine::ToolChoice::kRequired;
    if (choice != "required") output.tool_name = choice;
  }
  return output;
}

llm::Prompt read_prompt(minnow_chat& chat, Arguments& request, const engine::OutputPlan& plan,
                        std::span<const minnow_image> images) {
  const llm::Model& model = chat.conversation.model();
  Json* messages = request.find("messages");
  std::optional<std::string> raw;
  llm::Chat turn;
  request.read("prompt", raw);
  request.read("thinking", turn.thinking);
  request.finish();
  if (raw.has_value() == (messages != nullptr))
    throw request.fault("messages", "given, or else 'prompt'");
  if (raw) return llm::raw_prompt(model, *raw);
  std::vector<std::shared_ptr<const image::Image>> pixels;
  for (const minnow_image& image : images)
    pixels.push_back(std::make_shared<const image::Image>(copy_image(image)));
  return chat.prompts.make(model, plan, std::move(*messages), std::move(turn), pixels);
}

Json describe_reply(const llm::Reply& reply, const text::ParsedText& answer) {
  Json calls = Json::array();
  for (const text::ToolCall& call : answer.calls) {
    calls.push_back(
        {{"name", call.name}, {"arguments", parse_json(call.arguments, "a tool call")}});
  }
  const bool called = !calls.empty() && reply.finish_reason == llm::FinishReason::kStop;
  const llm::ReplyStats& stats = reply.stats;
  return {{"text", answer.content},
          {"reasoning", reply.reasoning},
          {"tool_calls", std::move(calls)},
          {"ids", reply.ids},
          {"finish_reason", called ? "tool_calls" : name_of(reply.finish_reason)},
          {"stats",
           {{"prompt_tokens", stats.prompt_tokens},
            {"cached_tokens", stats.cached_tokens},
            {"drafted", stats.drafted},
            {"accepted", stats.accepted},
            {"prefill_s", stats.prefill_seconds},
            {"decode_s", stats.decode_seconds}}}};
}

Json answer_request(minnow_chat& chat, Arguments request, std::span<const minnow_image> images,
                    const minnow_callbacks& callbacks) {
  llm::ReplyOptions options = read_reply_options(request);
  const engine::OutputPlan plan =
      chat.planner->plan(chat.conversation.model(), read_output_request(request));
  llm::Prompt prompt = read_prompt(chat, request, plan, images);
  plan.constrain(options);

  text::ToolCallParser parser = plan.make_parser();
  text::ParsedText answer;
  const auto stream = [&](const std::string& piece, int is_reasoning) {
    if (callbacks.on_text == nullptr || piece.empty()) return;
    callbacks.on_text(callbacks.user, piece.c_str(), piece.size(), is_reasoning);
  };
  const auto take = [&](const text::ParsedText& parsed) {
    answer.content += parsed.content;
    answer.calls.insert(answer.calls.end(), parsed.calls.begin(), parsed.calls.end());
    stream(parsed.content, 0);
  };
  options.on_delta = [&](const llm::Delta& delta) {
    stream(std::string(delta.reasoning), 1);
    take(parser.push(delta.text));
  };
  const llm::Reply reply =
      chat.conversation.reply(std::move(prompt), options, make_monitor(callbacks));
  take(parser.finish(reply.finish_reason != llm::FinishReason::kStop));
  return describe_reply(reply, answer);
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
  options.finish();
  engine::validate(request.flags);
  check_cancel(monitor.cancel);
  return {engine::load_model(request, monitor), std::make_shared<const engine::OutputPlanner>(),
          request.offline};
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
    const minnow::llm::Model& loaded = *capi::required(model, "model").model;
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
    const auto encoded = capi::required(model, "model").model->tokenizer().encode(given);
    first = static_cast<int32_t*>(capi::hand_over(std::as_bytes(std::span(encoded))));
    total = encoded.size();
  });
}

minnow_status minnow_chat_new(const minnow_model* model, const minnow_callbacks* callbacks,
                              minnow_chat** chat) {
  return capi::guarded([&] {
    minnow_chat*& made = capi::result(chat, "chat");
    const minnow_model& loaded = capi::required(model, "model");
    auto drafter = minnow::engine::make_drafter(
        loaded.model, loaded.offline, capi::make_monitor(capi::read_callbacks(callbacks)));
    made = new minnow_chat{minnow::llm::Conversation(loaded.model, std::move(drafter)),
                           loaded.planner, minnow::engine::PromptMaker()};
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
