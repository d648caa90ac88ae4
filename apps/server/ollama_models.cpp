// Ollama's routes that describe models: /api/tags, /api/show, /api/ps and /api/version.

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/content_id.h"
#include "base/environment.h"
#include "server/ollama.h"
#include "server/status_routes.h"

namespace minnow::server {
namespace {

// Clients compare this with the release of Ollama that has what they need.
constexpr const char* kOllamaVersion = "0.14.0";
constexpr double kForeverSeconds = 100 * 365.0 * 24 * 3600;

/// Such as "Q4_K_M"; empty if the id has none.
std::string tag_of(const engine::PooledModel& model) {
  const size_t mark = model.id.find_last_of(":/");
  return mark != std::string::npos && model.id[mark] == ':' ? model.id.substr(mark + 1) : "";
}

std::string parameter_size(int64_t count) {
  const auto parameters = static_cast<double>(count);
  if (count == 0) return "";
  if (parameters >= 1e9) return fmt::format("{:.1f}B", parameters / 1e9);
  if (parameters >= 1e6) return fmt::format("{:.0f}M", parameters / 1e6);
  return fmt::format("{:.0f}K", parameters / 1e3);
}

std::string quantisation_level(const engine::PooledModel& model, const engine::ModelCard& card) {
  if (std::string tag = tag_of(model); !tag.empty()) return tag;
  if (card.weight_bits == 0) return "unknown";
  return fmt::format("{}{}", card.weight_bits > 8 ? "F" : "Q", card.weight_bits);
}

std::string family_of(const engine::ModelCard& card) {
  return card.family.empty() ? "unknown" : card.family;
}

Json details_json(const engine::PooledModel& model, const engine::ModelCard& card) {
  Json details{{"parent_model", ""},
               {"format", model.storage.format},
               {"family", family_of(card)},
               {"families", Json::array({family_of(card)})},
               {"parameter_size", parameter_size(card.parameters)},
               {"quantization_level", quantisation_level(model, card)}};
  if (card.context > 0) details["context_length"] = card.context;
  if (card.width > 0) details["embedding_length"] = card.width;
  return details;
}

Json capabilities_json(const engine::PooledModel& model, const engine::ModelCard& card) {
  if (model.kind == engine::ModelKind::kEmbedding) return Json::array({"embedding"});
  if (model.kind != engine::ModelKind::kChat) return Json::array();
  // A template that knows no tools is shown them in a generic form.
  Json capabilities = Json::array({"completion", "tools"});
  if (card.fills_gaps) capabilities.push_back("insert");
  if (card.sees_images) capabilities.push_back("vision");
  if (card.thinks) capabilities.push_back("thinking");
  return capabilities;
}

/// What the entries of both lists have. Clients keep what they learn of a model under its digest.
Json entry_json(const engine::PooledModel& model, const engine::ModelCard& card, int64_t bytes) {
  const std::string name = tag_of(model).empty() ? model.id + ":latest" : model.id;
  const std::string identity =
      fmt::format("{}\n{}\n{}", name, model.storage.path.string(), model.storage.bytes);
  return {{"name", name},
          {"model", name},
          {"size", bytes},
          {"digest", to_hex(ContentHasher().add(identity).finish())},
          {"details", details_json(model, card)}};
}

}  // namespace

void ollama_tags(Call& call, const Field& /*body*/) {
  std::vector<ListedModel> listed = offered_models(call.service);
  std::ranges::sort(listed, {}, [](const ListedModel& one) {
    return std::pair(-one.model->storage.modified, one.model->id);
  });
  Json models = Json::array();
  for (const auto& [model, card] : listed) {
    // Front ends would offer to chat with a model that none of these routes can run.
    Json capabilities = capabilities_json(*model, card);
    if (capabilities.empty()) continue;
    Json entry = entry_json(*model, card, model->storage.bytes);
    entry["modified_at"] = utc_text(model->storage.modified);
    entry["capabilities"] = std::move(capabilities);
    models.push_back(std::move(entry));
  }
  call.respond({{"models", std::move(models)}});
}

void ollama_show(Call& call, const Field& body) {
  engine::PooledModel& model = find_ollama_model(call, body);
  const engine::ModelCard card = call.service.models.card_of(model);
  const std::string family = family_of(card);
  Json info{{"general.architecture", family}, {"general.basename", model.id}};
  if (card.parameters > 0) info["general.parameter_count"] = card.parameters;
  if (card.context > 0) info[family + ".context_length"] = card.context;
  if (card.width > 0) info[family + ".embedding_length"] = card.width;
  // The model's own is in Jinja. Clients only search this one for the inputs that it takes.
  const std::string inputs =
      fmt::format("{}{{{{ .Prompt }}}}{}",
                  model.kind == engine::ModelKind::kChat ? "{{ .System }}{{ .Tools }}" : "",
                  card.fills_gaps ? "{{ .Suffix }}" : "");
  call.respond({{"modelfile", fmt::format("FROM {}\n", model.id)},
                {"parameters", card.context > 0 ? fmt::format("num_ctx {}", card.context) : ""},
                {"template", inputs},
                {"details", details_json(model, card)},
                {"model_info", std::move(info)},
                {"capabilities", capabilities_json(model, card)},
                {"modified_at", utc_text(model.storage.modified)}});
}

void ollama_ps(Call& call, const Field& /*body*/) {
  engine::Engine& pool = call.service.models;
  Json models = Json::array();
  for (const engine::PooledModel* model : pool.models()) {
    if (!model->is_loaded) continue;
    const engine::ModelCard card = pool.known_card(*model);
    const int64_t bytes = model->bytes + model->reranker_bytes;
    const double seconds = pool.seconds_left(*model);
    const bool expires = seconds < kForeverSeconds;
    Json entry = entry_json(*model, card, bytes);
    entry["expires_at"] =
        utc_text(unix_seconds() + std::llround(expires ? seconds : kForeverSeconds));
    entry["size_vram"] = card.backend == "cpu" ? 0 : bytes;
    entry["context_length"] = card.context;
    entry["minnow"] = {{"id", model->id},
                       {"kind", name_of(model->kind)},
                       {"backend", card.backend},
                       {"running", model->counters.running.load()},
                       {"waiting", model->counters.waiting.load()},
                       {"expires_in_s", expires ? Json(seconds) : Json()}};
    models.push_back(std::move(entry));
  }
  call.respond({{"models", std::move(models)}});
}

void ollama_version(Call& call, const Field& /*body*/) {
  call.respond({{"version", kOllamaVersion}, {"minnow", {{"version", version()}}}});
}

}  // namespace minnow::server
