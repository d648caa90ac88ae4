// /v1/embeddings as OpenAI defines it, /v1/rerank as Cohere and Jina do, and Ollama's two routes.

#include <fmt/format.h>

#include <iterator>

#include "base/base64.h"
#include "engine/encoders.h"
#include "server/call.h"
#include "server/ollama.h"
#include "server/text_request.h"

namespace minnow::server {
namespace {

constexpr size_t kMaxEncodedTexts = 2048;

std::vector<Field> some_texts(const Field& list) {
  if (list.is_list() && list.json()->size() > kMaxEncodedTexts) {
    list.refuse(
        fmt::format("has more than {} items; send them in several requests", kMaxEncodedTexts));
  }
  return list.some_items();
}

embed::Input read_input(const Field& field) {
  if (!field.is_list()) return field.text();
  return read_ids(field.some_items());
}

// A string, a list of ids, or a list of either.
std::vector<embed::Input> read_inputs(const Field& field) {
  const bool is_one =
      !field.is_list() || (!field.json()->empty() && field.json()->front().is_number());
  if (is_one) return {read_input(field)};
  std::vector<embed::Input> inputs;
  for (const Field& item : some_texts(field)) inputs.push_back(read_input(item));
  return inputs;
}

embed::TextOptions read_text_options(const Field& body) {
  embed::TextOptions options{.truncate = body["truncate"].flag().value_or(false)};
  if (const Field prompt = body["prompt"]) options.prompt = prompt.text();
  if (const Field name = body["prompt_name"]) options.prompt_name = name.text();
  return options;
}

// The work runs on the request's thread, and stops between two passes if the client has left.
Monitor while_wanted(Call& call) {
  return {.on_progress = [&call](const Progress& /*progress*/) { call.keep_up(); }};
}

Json encoding_usage(int64_t tokens) {
  return {{"prompt_tokens", tokens}, {"total_tokens", tokens}};
}

// Written directly, since a Json would hold each float as a double, and print all its digits.
std::string embeddings_json(const embed::Embeddings& result, const std::string& model,
                            bool base64) {
  std::string text = R"({"object":"list","data":[)";
  for (size_t i = 0; i < result.count(); ++i) {
    const std::span<const float> vector = result[i];
    const std::string_view bytes(reinterpret_cast<const char*>(vector.data()), vector.size_bytes());
    fmt::format_to(
        std::back_inserter(text), R"({}{{"object":"embedding","index":{},"embedding":{}}})",
        i > 0 ? "," : "", i,
        base64 ? fmt::format("\"{}\"", encode_base64(bytes)) : engine::vector_json(vector));
  }
  return text + fmt::format(R"(],"model":{},"usage":{}}})", dump_json(model),
                            dump_json(encoding_usage(result.tokens)));
}

struct OllamaVectors {
  std::vector<std::string> lists;  // Of each input, as JSON.
  int64_t tokens = 0;
  double load_seconds = 0;
};

/// With no inputs it only loads the model, or unloads it.
OllamaVectors embed_as_ollama(Call& call, const Field& body, embed::EmbedRequest request) {
  const OllamaTarget target(call, body, engine::ModelKind::kEmbedding, !request.inputs.empty());
  std::ignore = body["options"].object();  // None of them bears on a vector.
  call.check_unread();
  call.release_body();
  if (request.inputs.empty() && target.asks_to_unload()) {
    call.service.models.unload(target.model);
    return {};
  }
  const auto encoder = call.service.models.acquire_encoder(target.model);
  target.keep_loaded();
  OllamaVectors vectors{.load_seconds = call.clock.seconds()};
  if (request.inputs.empty()) return vectors;
  if (request.dimensions == 0 || request.dimensions >= encoder->network().result_size()) {
    request.dimensions.reset();
  }
  const embed::Embeddings result = encoder->embed(request, while_wanted(call));
  call.summary += fmt::format(", {} texts of {} tokens", result.count(), result.tokens);
  vectors.tokens = result.tokens;
  for (size_t i = 0; i < result.count(); ++i)
    vectors.lists.push_back(engine::vector_json(result[i]));
  return vectors;
}

// Qwen3-Reranker's files are those of a chat model, so the pool has it as one.
engine::PooledModel& find_reranker(Service& service, std::string_view name) {
  engine::PooledModel* model = service.models.named(name);
  if (model == nullptr && service.models.find("", engine::ModelKind::kReranker) == nullptr) {
    model = service.models.find(name, engine::ModelKind::kChat);
  }
  if (model != nullptr && model->kind == engine::ModelKind::kChat) return *model;
  return service.find_model(name, engine::ModelKind::kReranker);
}

}  // namespace

void embeddings(Call& call, const Field& body) {
  const std::string name = body["model"].text_or("");
  const embed::EmbedRequest request{.inputs = read_inputs(body["input"].required()),
                                    .options = read_text_options(body),
                                    .dimensions = body["dimensions"].integer(1),
                                    .normalize = body["normalize"].flag().value_or(false)};
  const bool base64 = body["encoding_format"].word({"float", "base64"}) == "base64";
  call.check_unread();
  call.release_body();
  engine::PooledModel& model = call.service.find_model(name, engine::ModelKind::kEmbedding);
  const embed::Embeddings result =
      call.service.models.acquire_encoder(model)->embed(request, while_wanted(call));
  call.summary = fmt::format("{}, {} texts of {} tokens", model.id, result.count(), result.tokens);
  call.exchange.respond(200, "application/json", embeddings_json(result, model.id, base64));
}

void ollama_embed(Call& call, const Field& body) {
  body.check_spelling({"input"});
  embed::EmbedRequest request{.options = {.truncate = body["truncate"].flag().value_or(true)},
                              .dimensions = body["dimensions"].integer(0),
                              .normalize = true};
  const Field input = body["input"];
  if (!input.is_list()) {
    if (!input.text_or("").empty()) request.inputs.emplace_back(input.text());
  } else if (!input.json()->empty()) {
    for (const Field& item : some_texts(input)) request.inputs.emplace_back(item.text());
  }
  const std::string name = dump_json(body["model"].text_or(""));
  const OllamaVectors vectors = embed_as_ollama(call, body, std::move(request));
  call.exchange.respond(
      200, "application/json",
      fmt::format(R"({{"model":{},"embeddings":[{}],"total_duration":{},"load_duration":{},)"
                  R"("prompt_eval_count":{}}})",
                  name, fmt::join(vectors.lists, ","), nanoseconds(call.clock.seconds()),
                  nanoseconds(vectors.load_seconds), vectors.tokens));
}

void ollama_embeddings(Call& call, const Field& body) {
  body.check_spelling({"prompt"});
  embed::EmbedRequest request{.options = {.truncate = true}};
  if (!body["prompt"].text_or("").empty()) request.inputs.emplace_back(body["prompt"].text());
  const OllamaVectors vectors = embed_as_ollama(call, body, std::move(request));
  call.exchange.respond(
      200, "application/json",
      fmt::format(R"({{"embedding":{}}})", vectors.lists.empty() ? "[]" : vectors.lists.front()));
}

void rerank(Call& call, const Field& body) {
  const std::string name = body["model"].text_or("");
  embed::RerankRequest request{.query = body["query"].text(),
                               .options = read_text_options(body),
                               .top_n = body["top_n"].integer(1)};
  for (const Field& document : some_texts(body["documents"])) {
    request.documents.push_back((document.is_object() ? document["text"] : document).text());
  }
  const bool with_documents = body["return_documents"].flag().value_or(false);
  call.check_unread();
  call.release_body();
  engine::PooledModel& model = find_reranker(call.service, name);
  const embed::Ranking ranking =
      call.service.models.acquire_encoder(model)->rerank(request, while_wanted(call));
  call.summary = fmt::format("{}, {} documents of {} tokens", model.id, request.documents.size(),
                             ranking.tokens);
  Json results = engine::results_json(ranking);
  for (size_t i = 0; with_documents && i < results.size(); ++i) {
    results[i]["document"] = {{"text", request.documents[ranking.places[i].index]}};
  }
  call.respond({{"id", random_id("rerank-")},
                {"model", model.id},
                {"results", std::move(results)},
                {"usage", encoding_usage(ranking.tokens)}});
}

}  // namespace minnow::server
