// Which models an Engine offers, and by which names. engine.cpp loads and unloads them.

#include <algorithm>
#include <system_error>

#include "base/ascii.h"
#include "engine/downloads.h"
#include "engine/engine.h"
#include "engine/known_drafters.h"
#include "engine/model_names.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

// A request for a model that is on offer trusts a look at the cache for this long.
constexpr std::chrono::seconds kLookLasts(2);

/// Without what Ollama's clients put around a hub name.
std::string without_ollama_marks(std::string_view name) {
  constexpr std::string_view kDefaultTag = ":latest";
  if (name.ends_with(kDefaultTag)) name.remove_suffix(kDefaultTag.size());
  for (const std::string_view host : {"hf.co/", "huggingface.co/"}) {
    if (name.starts_with(host)) name.remove_prefix(host.size());
  }
  return std::string(name);
}

/// Whether `name`, in lower case, is the id without its owner, its tag, or both.
bool is_short_for(const std::string& name, const std::string& id) {
  const size_t slash = id.find('/');
  if (slash == std::string::npos) return false;
  const std::string whole = lower_case(id);
  const std::string untagged = whole.substr(0, whole.find(':', slash));
  return name == untagged || name == whole.substr(slash + 1) || name == untagged.substr(slash + 1);
}

/// A path that exists would win over a hub name, so the name may need its revision. Nothing if
/// even that could lead anywhere but to the cache.
std::optional<ModelRequest> request_for_download(ModelRequest request, const std::string& name) {
  std::error_code ignored;
  const bool looks_local = fs::exists(fs::path(name).parent_path(), ignored);
  request.model = looks_local && name.find('@') == std::string::npos ? name + "@main" : name;
  if (!is_hub_name(request.model)) request.model = name;
  request.offline = true;
  return names_download(request.model) ? std::optional(request) : std::nullopt;
}

/// What to pull for `typed`, which leads to `known` if that is not null. A name with no QUANT may
/// lead to a GGUF file that is on offer, but it still means the repository's own default.
std::string name_to_pull(std::string_view typed, const PooledModel* known) {
  std::string bare = without_ollama_marks(typed);
  if (known == nullptr) return bare;
  const bool lacks_quant = repository_of(bare) == bare && repository_of(known->id) != known->id;
  return lacks_quant ? repository_of(full_name(known->request.model)) : known->request.model;
}

/// What makes remove_model() take the download `id` and no other. Throws if no name does.
std::string name_to_remove(const std::string& id) {
  const std::vector<hub::CachedModel> all = downloaded_models();
  const auto own = std::ranges::find(all, id, &hub::CachedModel::name);
  if (own == all.end()) throw Error(ErrorCode::kNotFound, "{} has left the cache already", id);
  const std::string repository = repository_of(id);
  const bool is_gguf = id.starts_with(repository + ":");
  bool has_others = false;
  for (const hub::CachedModel& other : all) {
    if (other.name == id || repository_of(other.name) != repository) continue;
    has_others = true;
    // A bundle or a checkpoint goes with its whole snapshot.
    if (!is_gguf && other.commit == own->commit) {
      throw Error(ErrorCode::kInvalidArgument, "deleting {} would delete {} too; delete that first",
                  id, other.name);
    }
  }
  if (!has_others || id.find('@') != std::string::npos) return id;
  // With no revision, all of them would go. A GGUF file keeps its name when `main` moves on.
  return id + "@" + (is_gguf ? own->commit : std::string("main"));
}

}  // namespace

std::vector<PooledModel*> Engine::models() {
  const std::scoped_lock lock(mutex_);
  std::vector<PooledModel*> offered;
  for (PooledModel& model : models_) {
    if (model.is_offered_) offered.push_back(&model);
  }
  return offered;
}

PooledModel* Engine::match(std::string_view name) {
  const std::vector<PooledModel*> offered = models();
  const auto only = [&](FunctionRef<bool(const PooledModel*)> fits) {
    return std::ranges::count_if(offered, fits) == 1 ? *std::ranges::find_if(offered, fits)
                                                     : nullptr;
  };
  const std::string bare = without_ollama_marks(name);
  for (const std::string_view spelling : {name, std::string_view(bare)}) {
    auto found = std::ranges::find(offered, spelling, &PooledModel::id);
    if (found == offered.end()) {
      found = std::ranges::find(offered, spelling, [](auto* m) { return m->request.model; });
    }
    if (found != offered.end()) return *found;
  }
  const std::string lower = lower_case(bare);
  // A repository of GGUF files is pulled with no tag, and then listed with the one that was chosen.
  for (const std::string& wanted : {lower, lower + ":q4_k_m"}) {
    if (PooledModel* model = only([&](auto* m) { return lower_case(m->id) == wanted; }))
      return model;
    if (PooledModel* model = only([&](auto* m) { return is_short_for(wanted, m->id); }))
      return model;
  }
  return nullptr;
}

PooledModel* Engine::named(std::string_view name) {
  PooledModel* model = match(name);
  std::error_code ignored;
  if (model != nullptr && (!model->download || (Clock::now() < looked_at_.load() + kLookLasts &&
                                                fs::exists(model->storage.path, ignored)))) {
    return model;
  }
  look_at_cache();
  return match(name);
}

PooledModel* Engine::find(std::string_view name, ModelKind kind) {
  if (PooledModel* model = named(name); model != nullptr && model->kind == kind) return model;
  std::vector<PooledModel*> fitting = models();
  std::erase_if(fitting, [&](const PooledModel* model) { return model->kind != kind; });
  if (fitting.empty()) return nullptr;
  if (!fitting.front()->download) {
    // What was pulled since must not change where the operator's names lead.
    std::erase_if(fitting, [](const PooledModel* model) { return model->download.has_value(); });
    return fitting.size() == 1 || name.empty() ? fitting.front() : nullptr;
  }
  // A hub name means one download, and another must not answer once that has been removed.
  if (!name.empty()) {
    return fitting.size() == 1 && name.find('/') == std::string::npos ? fitting.front() : nullptr;
  }
  const auto loaded = std::ranges::find_if(fitting, [](auto* m) { return m->is_loaded.load(); });
  return loaded != fitting.end() ? *loaded : fitting.front();
}

void Engine::look_at_cache() {
  const std::scoped_lock turn(looking_);
  if (!options_.offers_cache && pulled_.empty()) return;
  std::vector<hub::CachedModel> unseen = downloaded_models();
  std::erase_if(unseen, [](const hub::CachedModel& download) { return !download.complete; });
  for (PooledModel* model : models()) {
    const size_t same = std::erase_if(unseen, [&](const hub::CachedModel& download) {
      return download.name == model->id && (!model->download || model->download == download.folder);
    });
    if (same > 0 || !model->download) continue;
    const std::scoped_lock lock(mutex_);
    model->is_offered_ = false;
  }
  for (const hub::CachedModel& download : unseen) offer(download);
  looked_at_ = Clock::now();
}

void Engine::offer(const hub::CachedModel& download) {
  const std::optional<ModelRequest> request = request_for_download(options_.others, download.name);
  if (!request) return;
  std::list<PooledModel> added(1);
  PooledModel& model = added.front();
  try {
    const fs::path path = locate(*request, {});
    if (!options_.offers_cache && !pulled_.contains(path)) return;
    model.kind = kind_of_model(path);
    model.storage = storage_of(path);
  } catch (const Error&) {
    return;  // Other programs share the cache, and keep there what Minnow cannot run.
  }
  model.id = download.name;
  model.request = *request;
  model.download = download.folder;
  model.storage.bytes = download.bytes;
  model.created = model.storage.modified;
  const std::scoped_lock lock(mutex_);
  models_.splice(models_.end(), added);
}

PooledModel* Engine::pull(std::string_view typed, const Monitor& monitor) {
  PooledModel* known = named(typed);
  if (known != nullptr && !names_download(known->request.model)) return known;
  const std::optional<ModelRequest> request =
      request_for_download(options_.others, name_to_pull(typed, known));
  if (!request) {
    throw Error(ErrorCode::kInvalidArgument,
                "invalid model name \"{:.200}\": models come from the Hugging Face hub, so write "
                "owner/name",
                typed);
  }
  const std::string& name = request->model;
  const bool offline = is_offline(options_.others.offline);
  // A first download refuses a model that could not be run, before it fetches the weights.
  std::ignore = find_download(name) ? pull_model(name, offline, monitor)
                                    : fetch_model(name, ModelUse::kAny, offline, monitor);
  const KnownDrafter* drafter = drafter_paired_with(full_name(name));
  if (drafter != nullptr && !offline && request->flags.draft.value_or("auto") == "auto") {
    pull_known_drafter(*drafter, monitor);
  }
  const fs::path path = locate(*request, {});
  {
    const std::scoped_lock turn(looking_);
    pulled_.insert(path);
  }
  look_at_cache();
  const std::vector<PooledModel*> offered = models();
  const auto found = std::ranges::find(offered, path, [](auto* m) { return m->storage.path; });
  return found != offered.end() ? *found : match(typed);
}

void Engine::remove(PooledModel& model) {
  // A model that was named by a short name is offered again when its full name is pulled.
  const bool was_named = std::ranges::any_of(models(), [&](const PooledModel* other) {
    return !other->download && other->storage.path == model.storage.path;
  });
  if (!model.download || was_named) {
    throw Error(ErrorCode::kInvalidArgument,
                "{} was named when the server was started, so it cannot be deleted through it",
                model.id);
  }
  const std::string name = name_to_remove(model.id);
  {
    const std::scoped_lock turn(loading_);
    unload_oldest([&](const PooledModel& other) { return &other == &model; }, "it is deleted");
    remove_model(name);
  }
  look_at_cache();
}

ModelCard Engine::known_card(const PooledModel& model) {
  const std::scoped_lock lock(mutex_);
  return model.card_.value_or(ModelCard());
}

ModelCard Engine::card_of(PooledModel& model) {
  const auto known = [&] {
    const std::scoped_lock lock(mutex_);
    return model.card_;
  };
  if (const std::optional<ModelCard> card = known()) return *card;
  const std::scoped_lock turn(reading_card_);
  if (const std::optional<ModelCard> card = known()) return *card;
  ModelCard card = read_card(model.storage.path, model.kind, model.request.flags);
  const std::scoped_lock lock(mutex_);
  if (!model.card_) model.card_ = std::move(card);  // A load may have said more meanwhile.
  return *model.card_;
}

}  // namespace minnow::engine
