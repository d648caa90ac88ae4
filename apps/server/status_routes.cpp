#include "server/status_routes.h"

#include "base/environment.h"
#include "base/json.h"

namespace minnow::server {
namespace {

constexpr double kMostSecondsForCards = 3;

// With the fields of both OpenAI and Anthropic, whose clients use the same path.
Json model_json(const engine::PooledModel& model, const engine::ModelCard& card) {
  // A chat's context must also hold a token of the reply.
  const int64_t most_input = card.context - (model.kind == engine::ModelKind::kChat ? 1 : 0);
  return {{"id", model.id},
          {"object", "model"},
          {"created", model.created},
          {"owned_by", "minnow"},
          {"type", "model"},
          {"display_name", model.id},
          {"created_at", utc_text(model.created)},
          {"max_input_tokens", card.context > 0 ? Json(most_input) : Json()},
          {"context_length", card.context > 0 ? Json(card.context) : Json()},
          {"minnow",
           {{"kind", name_of(model.kind)},
            {"loaded", model.is_loaded.load()},
            {"vision", card.sees_images},
            {"thinking", card.thinks}}}};
}

}  // namespace

std::vector<ListedModel> offered_models(Service& service) {
  const Stopwatch watch;
  engine::Engine& pool = service.models;
  pool.look_at_cache();
  std::vector<ListedModel> listed;
  for (engine::PooledModel* model : pool.models()) {
    const bool has_time = watch.seconds() < kMostSecondsForCards;
    listed.push_back({model, has_time ? pool.card_of(*model) : pool.known_card(*model)});
  }
  return listed;
}

void list_models(Call& call, const Field& /*body*/) {
  const std::vector<ListedModel> listed = offered_models(call.service);
  Json data = Json::array();
  for (const auto& [model, card] : listed) data.push_back(model_json(*model, card));
  call.respond({{"object", "list"},
                {"data", std::move(data)},
                {"has_more", false},
                {"first_id", listed.empty() ? Json() : Json(listed.front().model->id)},
                {"last_id", listed.empty() ? Json() : Json(listed.back().model->id)},
                {"minnow", {{"can_pull", call.may_manage}}}});
}

void show_model(Call& call, const Field& /*body*/) {
  constexpr std::string_view kBeforeName = "/models/";
  const std::string& path = call.exchange.head().path;
  const std::string name = path.substr(path.find(kBeforeName) + kBeforeName.size());
  engine::PooledModel* model = call.service.models.named(name);
  if (model == nullptr) model = &call.service.find_model(name, engine::ModelKind::kChat);
  call.respond(model_json(*model, call.service.models.card_of(*model)));
}

void show_health(Call& call, const Field& /*body*/) {
  call.respond({{"status", "ok"}, {"version", version()}});
}

void show_metrics(Call& call, const Field& /*body*/) {
  Service& service = call.service;
  call.exchange.respond(200, "text/plain; version=0.0.4; charset=utf-8",
                        service.metrics.report(service.models, service.renders.size()));
}

}  // namespace minnow::server
