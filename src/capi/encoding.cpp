
#include <memory>
#include <span>

#include "base/os/process.h"
#include "capi/arguments.h"
#include "capi/boundary.h"
#include "engine/encoders.h"

struct minnow_encoder {
  std::shared_ptr<const minnow::embed::Encoder> loaded;
  int64_t process = minnow::os::process_id();  // The one that has its threads.
};

namespace minnow::capi {
namespace {

const embed::Encoder& usable_encoder(const minnow_encoder* encoder) {
  if (required(encoder, "encoder").process == minnow::os::process_id()) return *encoder->loaded;
  throw Error(ErrorCode::kUnsupported,
              "the model was loaded before a fork, which threads do not survive; load it in the "
              "process that uses it");
}

std::vector<std::string> read_texts(Arguments& request, const std::string& key) {
  Json* list = request.find(key);
  if (list == nullptr || !list->is_array()) throw request.fault(key, "a list of strings");
  std::vector<std::string> texts;
  for (Json& item : *list) {
    if (!item.is_string()) throw request.fault(key, "a list of strings");
    texts.push_back(std::move(item.get_ref<std::string&>()));
  }
  return texts;
}

embed::TextOptions read_text_options(Arguments& request) {
  embed::TextOptions options;
  request.read("prompt", options.prompt);
  request.read("prompt_name", options.prompt_name);
  request.read("truncate", options.truncate);
  return options;
}

embed::EmbedRequest read_embed_request(Arguments arguments) {
  embed::EmbedRequest request{.options = read_text_options(arguments)};
  for (std::string& text : read_texts(arguments, "texts"))
    request.inputs.emplace_back(std::move(text));
  arguments.read("dimensions", request.dimensions);
  arguments.read("normalize", request.normalize);
  arguments.finish();
  return request;
}

embed::RerankRequest read_rerank_request(Arguments arguments) {
  embed::RerankRequest request{.documents = read_texts(arguments, "documents"),
                               .options = read_text_options(arguments)};
  if (arguments.find("query") == nullptr) throw arguments.fault("query", "a string");
  arguments.read("query", request.query);
  arguments.read("top_n", request.top_n);
  arguments.finish();
  return request;
}

embed::Task read_task(Arguments& options) {
  std::string task = "embed";
  options.read("task", task);
  if (task != "embed" && task != "rerank") throw options.fault("task", R"("embed" or "rerank")");
  return task == "embed" ? embed::Task::kEmbed : embed::Task::kRerank;
}

}  // namespace
}  // namespace minnow::capi

namespace capi = minnow::capi;

minnow_status minnow_encoder_load(const char* name, const char* options,
                                  const minnow_callbacks* callbacks, minnow_encoder** encoder) {
  return capi::guarded([&] {
    minnow_encoder*& made = capi::result(encoder, "encoder");
    capi::Arguments arguments(options, "options");
    minnow::engine::ModelRequest request =
        capi::read_model_request(&capi::required(name, "name"), arguments);
    arguments.read("context", request.flags.context);
    const minnow::embed::Task task = capi::read_task(arguments);
    arguments.finish();
    const minnow::Monitor monitor = capi::make_monitor(capi::read_callbacks(callbacks));
    minnow::check_cancel(monitor.cancel);
    made = new minnow_encoder{minnow::engine::load_encoder(request, task, monitor)};
  });
}

void minnow_encoder_free(minnow_encoder* encoder) {
  // The child of a fork would wait for ever for the parent's threads to end.
  if (encoder != nullptr && encoder->process == minnow::os::process_id()) delete encoder;
}

minnow_status minnow_encoder_describe(const minnow_encoder* encoder, char** facts) {
  return capi::guarded([&] {
    char*& made = capi::result(facts, "facts");
    made =
        capi::hand_over(minnow::dump_json(minnow::engine::describe(capi::usable_encoder(encoder))));
  });
}

minnow_status minnow_encoder_embed(const minnow_encoder* encoder, const char* request,
                                   const minnow_callbacks* callbacks, minnow_vectors* vectors) {
  return capi::guarded([&] {
    minnow_vectors& made = capi::result(vectors, "vectors");
    const minnow::embed::Embeddings result = capi::usable_encoder(encoder).embed(
        capi::read_embed_request({&capi::required(request, "request"), "request"}),
        capi::make_monitor(capi::read_callbacks(callbacks)));
    made = {.count = result.count(),
            .dimensions = static_cast<size_t>(result.dimensions),
            .tokens = result.tokens,
            .values = static_cast<const float*>(
                capi::hand_over(std::as_bytes(std::span(result.values))))};
  });
}

minnow_status minnow_encoder_rerank(const minnow_encoder* encoder, const char* request,
                                    const minnow_callbacks* callbacks, char** ranking) {
  return capi::guarded([&] {
    char*& made = capi::result(ranking, "ranking");
    const minnow::embed::Ranking result = capi::usable_encoder(encoder).rerank(
        capi::read_rerank_request({&capi::required(request, "request"), "request"}),
        capi::make_monitor(capi::read_callbacks(callbacks)));
    made = capi::hand_over(minnow::dump_json(
        {{"results", minnow::engine::results_json(result)}, {"tokens", result.tokens}}));
  });
}
