#include "server/status_routes.h"

#include "base/environment.h"
#include "base/json.h"
#include "base/os/process.h"

namespace minnow::server {
namespace {

// With the fields of both OpenAI and Anthropic, whose clients use the same path.
Json model_json(const engine::PooledModel& model) {
  const std::string date = os::format_time("%Y-%m-%dT%H:%M:%SZ", model.created, os::TimeZone::kUtc);
  // A chat's context must also hold a token of the reply.
  const int64_t most_input = model.context - (model.kind == engine::ModelKind::kChat ? 1 : 0);
  return {{"id", model.id},
          {"object", "model"},
          {"created", model.created},
          {"owned_by", "minnow"},
          {"type", "model"},
          {"display_name", model.id},
          {"created_at", date},
          {"max_input_tokens", model.kind == engine::ModelKind::kImage ? Json() : Json(most_input)},
          {"minnow",
           {{"kind", name_of(model.kind)},
            {"loaded", model.is_loaded.load()},
            {"vision", model.sees_images.load()},
            {"thinking", model.thinks.load()}}}};
}

}  // namespace

void list_models(Call& call, const Field& /*body*/) {
  const std::list<engine::PooledModel>& models = call.service.models.models();
  Json data = Json::array();
  for (const engine::PooledModel& model : models) data.push_back(model_json(model));
  call.respond({{"object", "list"},
                {"data", std::move(data)},
                {"has_more", false},
                {"first_id", models.front().id},
                {"last_id", models.back().id}});
}

void show_model(Call& call, const Field& /*body*/) {
  const std::string name = call.exchange.head().path.substr(kModelPath.size());
  const engine::PooledModel* model = call.service.models.named(name);
  call.respond(model_json(
      model != nullptr ? *model : call.service.find_model(name, engine::ModelKind::kChat)));
}

void show_health(Call& call, const Field& /*body*/) {
  call.respond({{"status", "ok"}, {"version", version()}});
}

void show_metrics(Call& call, const Field& /*body*/) {
  const Service& service = call.service;
  call.exchange.respond(200, "text/plain; version=0.0.4; charset=utf-8",
                        service.metrics.report(service.models, service.renders.size()));
}

}  // namespace minnow::server
