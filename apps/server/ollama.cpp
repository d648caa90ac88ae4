#include "server/ollama.h"

#include <algorithm>
#include <array>
#include <limits>
#include <locale>
#include <sstream>
#include <utility>

namespace minnow::server {
namespace {

constexpr auto kSecondsByUnit = std::to_array<std::pair<std::string_view, double>>(
    {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}});

/// Of a duration as Go writes it, such as "1h30m" or "-1.5s". A bare number is in seconds.
std::optional<double> parse_duration(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789.";
  const double sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const bool is_bare = text.find_first_not_of(kDigits) == std::string_view::npos;
  double seconds = 0;
  do {
    const size_t unit_at = std::min(text.find_first_not_of(kDigits), text.size());
    const size_t end = std::min(text.find_first_of(kDigits, unit_at), text.size());
    const std::string_view name = is_bare ? "s" : text.substr(unit_at, end - unit_at);
    const auto unit = std::ranges::find_if(kSecondsByUnit,
                                           [&](const auto& known) { return known.first == name; });
    std::istringstream digits{std::string(text.substr(0, unit_at))};
    digits.imbue(std::locale::classic());
    double count = 0;
    if (unit == kSecondsByUnit.end() || !(digits >> count) || !digits.eof()) return std::nullopt;
    seconds += count * unit->second;
    text.remove_prefix(end);
  } while (!text.empty());
  return sign * seconds;
}

/// In seconds. A negative time is infinite.
std::optional<double> read_keep_alive(const Field& field) {
  if (!field) return std::nullopt;
  std::optional<double> seconds;
  if (field.is_text()) seconds = parse_duration(field.text());
  if (field.json()->is_number()) seconds = field.json()->get<double>();
  if (!seconds) field.refuse("must be a number of seconds, or a duration such as \"5m\"");
  return *seconds < 0 ? std::numeric_limits<double>::infinity() : *seconds;
}

}  // namespace

std::string read_ollama_name(const Field& body) {
  body.check_spelling({"model"});
  std::string name = body["model"].text_or("");
  if (name.empty()) name = body["name"].text_or("");
  if (name.empty()) body["model"].refuse("is required");
  return name;
}

engine::PooledModel& find_ollama_model(Call& call, const Field& body) {
  engine::PooledModel& model = call.service.named_model(read_ollama_name(body));
  call.summary = model.id;
  return model;
}

OllamaTarget::OllamaTarget(Call& call, const Field& body, engine::ModelKind kind, bool has_work)
    : model(find_ollama_model(call, body)),
      pool_(call.service.models),
      keep_seconds_(read_keep_alive(body["keep_alive"])) {
  // Clients unload a model of any kind through /api/generate.
  if (model.kind == kind || (asks_to_unload() && !has_work)) return;
  throw Refusal(400,
                fmt::format("\"{}\" does not support {}: it is of the kind \"{}\"", model.id,
                            kind == engine::ModelKind::kChat ? "chat or generate" : "embeddings",
                            name_of(model.kind)));
}

void OllamaTarget::keep_loaded() const {
  if (keep_seconds_) pool_.keep_loaded(model, *keep_seconds_);
}

}  // namespace minnow::server
