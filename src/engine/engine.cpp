#include "engine/engine.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
#include <limits>
#include <map>
#include <new>
#include <system_error>

#include "base/background.h"
#include "base/gguf_names.h"
#include "base/memory.h"
#include "base/memory_claims.h"
#include "base/stopwatch.h"
#include "base/utf8.h"
#include "engine/known_drafters.h"
#include "engine/rendering.h"
#include "load/gguf/gguf_source.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

constexpr double kDefaultIdleSeconds = 600;
constexpr std::chrono::milliseconds kWatchInterval(500);
// While it is read, a tokenizer takes up to about this many times the size of its file.
constexpr int64_t kTokenizerGrowth = 8;

/// A hub name as it was typed, or a folder's own name: clients need not see this machine's paths.
std::string short_name(const std::string& model) {
  std::error_code ignored;
  if (!fs::exists(model, ignored)) return model;
  // This is only for its last names: on Windows, a share's normal form leads nowhere.
  fs::path path = fs::absolute(model).lexically_normal();
  if (fs::is_regular_file(model, ignored) && load::is_gguf(model)) {
    return repair_utf8(gguf_model_name(path.filename().string()));
  }
  if (!path.has_filename() || !fs::is_directory(model, ignored)) path = path.parent_path();
  return repair_utf8(path.filename().string());
}

int64_t size_or_zero(const fs::path& file) {
  std::error_code error;
  const uintmax_t size = fs::file_size(file, error);
  return error ? 0 : static_cast<int64_t>(size);
}

std::map<fs::path, std::optional<FileStamp>> stamps_in(const fs::path& folder) {
  std::map<fs::path, std::optional<FileStamp>> stamps;
  std::error_code error;
  if (fs::is_regular_file(folder, error)) return {{folder, FileStamp::of(folder)}};
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    stamps[entry->path()] = FileStamp::of(entry->path());
  }
  return stamps;
}

/// Gives a copy that is under way a few seconds to end, since half of one bundle can fit half of
/// another. One that goes on is noticed like any other change.
void await_stillness(const fs::path& folder) {
  constexpr int kMostLooks = 20;
  constexpr std::chrono::milliseconds kPause(200);
  auto stamps = stamps_in(folder);
  for (int look = 0; look < kMostLooks; ++look) {
    std::this_thread::sleep_for(kPause);
    const auto before = std::exchange(stamps, stamps_in(folder));
    if (before == stamps) return;
  }
}

int64_t mapped_bytes(const OpenedModel& opened) {
  const llm::ModelFiles files = opened.files();
  const int64_t weights = size_or_zero(files.weights);
  return files.graph == files.weights ? weights : weights + size_or_zero(files.graph);
}

constexpr auto kAnyModel = [](const PooledModel&) { return true; };

}  // namespace

std::string_view name_of(ModelKind kind) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"chat", "image", "embedding", "reranker"});
  return kNames.at(static_cast<size_t>(kind));
}

Engine::Engine(EngineOptions options, LineSink log, LineSink warn, const Monitor& monitor)
    : options_(std::move(options)), log_(std::move(log)), warn_(std::move(warn)) {
  for (const ModelRequest& request : options_.models) add(request, monitor);
  bool first = true;
  for (PooledModel& model : models_) {
    if (model.kind != ModelKind::kChat) continue;
    if (std::exchange(first, false)) {
      load(model, monitor);
    } else {
      describe(model, nullptr);
    }
  }
  look_at_cache();
  watcher_ = std::thread([this] { watch(); });
}

Engine::~Engine() {
  {
    const std::scoped_lock lock(mutex_);
    stop_loading();
  }
  stop_requested_.notify_one();
  watcher_.join();
  // Their threads use the pool's locks, so they must end first.
  const std::scoped_lock turn(loading_);
  for (PooledModel& model : models_) model.loaded_.reset();
}

void Engine::add(const ModelRequest& request, const Monitor& monitor) {
  const std::string name = short_name(request.model);
  std::string id = name;
  for (int copy = 2; std::ranges::count(models_, id, &PooledModel::id) > 0; ++copy) {
    id = fmt::format("{}-{}", name, copy);
  }
  PooledModel& model = models_.emplace_back();
  model.id = id;
  model.request = request;
  model.created = std::time(nullptr);
  if (names_picture_model(request, monitor)) {
    model.kind = ModelKind::kImage;
    open(model, request, monitor);
    model.storage = storage_of(model.pipeline->bundle().folder);
    return;
  }
  if (const std::optional<embed::Task> task = encoder_task(request, monitor)) {
    model.kind = task == embed::Task::kEmbed ? ModelKind::kEmbedding : ModelKind::kReranker;
    load_as_encoder(model, request, monitor);
  } else {
    open(model, request, monitor);
  }
  model.storage = storage_of(locate({.model = request.model, .offline = true}, {}));
}

// `loaded` may be null; it saves reading the files again.
void Engine::describe(PooledModel& model, const llm::Model* loaded) {
  const OpenedModel& opened = *model.opened;
  const llm::ModelFacts facts = loaded ? loaded->facts() : opened.inspect();
  // A file of weights may be only the first of several.
  model.bytes = std::max(mapped_bytes(opened), facts.architecture.weight_bytes) + facts.arena_bytes;
  ModelCard card = make_card(opened, facts, loaded);
  card.parameters = std::max(card.parameters, checkpoint_parameters(model.storage.path));
  const std::scoped_lock lock(mutex_);
  model.card_ = std::move(card);
}

void Engine::end_use(PooledModel& model) {
  const std::scoped_lock lock(mutex_);
  --model.users_;
  model.last_used_ = Clock::now();
}

Engine::Lease Engine::lease_if_current(PooledModel& model) {
  std::unique_lock lock(mutex_);
  if (!model.loaded_) return nullptr;
  const std::shared_ptr<FileWatch> unmapped = model.unmapped_files_;
  Lease lease(model.loaded_.get(),
              [this, &model, kept = model.loaded_](ChatModel*) { end_use(model); });
  ++model.users_;
  lock.unlock();
  if (!unmapped->is_current() || !lease->model().files().is_current()) return nullptr;
  return lease;
}

Engine::Lease Engine::acquire(PooledModel& model) {
  if (Lease lease = lease_if_current(model)) return lease;
  const std::scoped_lock turn(loading_);
  if (Lease lease = lease_if_current(model)) return lease;
  std::shared_ptr<ChatModel> stale;
  {
    const std::scoped_lock lock(mutex_);
    stale = std::move(model.loaded_);
    model.is_loaded = false;
  }
  const bool changed = model.opened && (stale || !model.unmapped_files_->is_current());
  stale.reset();
  as_loading(model, [&] {
    if (changed) reopen(model, model.opened->files().folder);
    if (!model.opened) {
      log_(fmt::format("opening {}", model.id));
      open(model, model.request, {.on_warning = warn_, .cancel = &stopping_});
      model.bytes = mapped_bytes(*model.opened);
    }
    unload_for(model.bytes, 0);
    require_memory(kTokenizerGrowth * size_or_zero(model.opened->files().tokenizer),
                   "its tokenizer");
    load_in_place_of_others([&] { load(model, {.on_warning = warn_, .cancel = &stopping_}); });
  });
  if (Lease lease = lease_if_current(model)) return lease;
  throw Unavailable(Unavailable::Cause::kForNow,
                    fmt::format("the files of {} are being changed; try again shortly", model.id));
}

std::shared_ptr<const embed::Encoder> Engine::encoder_if_current(PooledModel& model) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const embed::Encoder> kept = model.encoder_;
  if (!kept) return nullptr;
  ++model.users_;
  lock.unlock();
  std::shared_ptr<const embed::Encoder> lease(
      kept.get(), [this, &model, kept](const embed::Encoder*) { end_use(model); });
  return kept->parts().files->is_current() ? lease : nullptr;
}

std::shared_ptr<const embed::Encoder> Engine::acquire_encoder(PooledModel& model) {
  if (auto lease = encoder_if_current(model)) return lease;
  const std::scoped_lock turn(loading_);
  if (auto lease = encoder_if_current(model)) return lease;
  const auto load_again = [&] {
    // Only whoever holds `loading_` replaces it.
    if (model.encoder_) await_stillness(model.encoder_->parts().folder);
    unload_for(model.bytes > 0 ? model.bytes.load() : model.storage.bytes, 0);
    ModelRequest request = model.request;
    request.offline = true;  // No client's request starts a download.
    load_in_place_of_others(
        [&] { load_as_encoder(model, request, {.on_warning = warn_, .cancel = &stopping_}); });
  };
  // That a chat model is no reranker is a fault of the request, not of its files.
  model.kind == ModelKind::kChat ? load_again() : as_loading(model, load_again);
  if (auto lease = encoder_if_current(model)) return lease;
  throw Unavailable(Unavailable::Cause::kForNow,
                    fmt::format("the files of {} are being changed; try again shortly", model.id));
}

void Engine::load_as_encoder(PooledModel& model, const ModelRequest& request,
                             const Monitor& monitor) {
  const Stopwatch watch;
  const bool embeds = model.kind == ModelKind::kEmbedding;
  auto encoder =
      load_encoder(request, embeds ? embed::Task::kEmbed : embed::Task::kRerank, monitor);
  ModelCard card;
  if (model.kind == ModelKind::kChat) {
    model.reranker_bytes = encoder->network().bytes();
  } else {
    model.bytes = encoder->network().bytes();
    card = make_card(*encoder);
  }
  log_(fmt::format("loaded {} in {:.2f} s", model.id, watch.seconds()));
  const std::scoped_lock lock(mutex_);
  if (model.kind != ModelKind::kChat) model.card_ = std::move(card);
  model.encoder_.swap(encoder);
  model.last_used_ = Clock::now();
  model.is_loaded = true;
}

std::shared_ptr<diffusion::Pipeline> Engine::pipeline_of(PooledModel& model) {
  const auto held = [&] {
    const std::scoped_lock lock(mutex_);
    return model.pipeline;
  };
  if (auto pipeline = held(); pipeline && pipeline->bundle().files->is_current()) return pipeline;
  const std::scoped_lock turn(loading_);
  if (const auto pipeline = held(); !pipeline) {
    as_loading(model,
               [&] { open(model, model.request, {.on_warning = warn_, .cancel = &stopping_}); });
  } else if (!pipeline->bundle().files->is_current()) {
    as_loading(model, [&] { reopen(model, pipeline->bundle().folder); });
  }
  return held();
}

// Whatever goes wrong with a model's files is no fault of the request.
void Engine::as_loading(const PooledModel& model, FunctionRef<void()> work) const {
  using Cause = Unavailable::Cause;
  try {
    work();
  } catch (const Error& error) {
    if (stopping_.cancelled()) throw Unavailable(Cause::kStopping, "the engine is stopping");
    throw Unavailable(
        error.code() == ErrorCode::kOutOfMemory ? Cause::kForNow : Cause::kBrokenModel,
        fmt::format("{} could not be loaded: {}", model.id, error.what()));
  }
}

void Engine::open(PooledModel& model, const ModelRequest& request, const Monitor& monitor) {
  if (model.kind == ModelKind::kImage) {
    std::shared_ptr<diffusion::Pipeline> pipeline;
    in_background([&] { pipeline = open_pipeline({.source = request}, monitor); }).get();
    const std::scoped_lock lock(mutex_);
    model.pipeline.swap(pipeline);
    return;
  }
  model.opened = open_model(request, monitor);
  fetch_known_drafter(request, model.opened->settings, monitor);
  std::shared_ptr<FileWatch> files = model.opened->watch_unmapped_files();
  const std::scoped_lock lock(mutex_);
  model.unmapped_files_ = std::move(files);
}

void Engine::reopen(PooledModel& model, const fs::path& folder) {
  log_(fmt::format("opening {} again: its files have changed", model.id));
  await_stillness(folder);
  ModelRequest request = model.request;
  request.offline = true;  // No client's request starts a download.
  open(model, request, {.on_warning = warn_, .cancel = &stopping_});
}

void Engine::load(PooledModel& model, const Monitor& monitor) {
  check_cancel(monitor.cancel);
  const Stopwatch watch;
  const auto ready = model.opened->load(monitor);
  ChatModelOptions options{options_.scheduling, model.request.offline, &model.counters,
                           model.request.model};
  options.scheduling.free_some_memory = [this, &model] { return unload_another(model); };
  auto loaded = std::make_shared<ChatModel>(ready, std::move(options), monitor);
  describe(model, ready.get());
  log_(fmt::format("loaded {} in {:.2f} s", model.id, watch.seconds()));
  const std::scoped_lock lock(mutex_);
  model.loaded_ = std::move(loaded);
  model.last_used_ = Clock::now();
  model.is_loaded = true;
}

// It runs on a scheduler's thread, which whoever holds `loading_` may be waiting to join.
bool Engine::unload_another(const PooledModel& needy) {
  const std::unique_lock turn(loading_, std::try_to_lock);
  return turn.owns_lock() &&
         unload_oldest([&](const PooledModel& other) { return &other != &needy; },
                       "memory is short");
}

void Engine::keep_loaded(PooledModel& model, double seconds) {
  const std::scoped_lock lock(mutex_);
  if (model.loaded_ || model.encoder_) model.keep_seconds_ = seconds;
}

void Engine::unload(PooledModel& model) {
  const std::scoped_lock turn(loading_);
  keep_loaded(model, 0);
  unload_oldest([&](const PooledModel& other) { return &other == &model; }, "a client asked");
}

double Engine::seconds_left(const PooledModel& model) {
  const std::scoped_lock lock(mutex_);
  return idle_time_left(model);
}

double Engine::idle_time_left(const PooledModel& model) const {
  const bool is_only = !model.download && options_.models.size() == 1;
  const double usual = options_.idle_seconds.value_or(is_only ? 0 : kDefaultIdleSeconds);
  const double kept =
      model.keep_seconds_.value_or(usual > 0 ? usual : std::numeric_limits<double>::infinity());
  const std::chrono::duration<double> idle = Clock::now() - model.last_used_;
  return model.users_ > 0 ? kept : std::max(kept - idle.count(), 0.0);
}

void Engine::make_room(int64_t bytes) {
  const std::scoped_lock turn(loading_);
  unload_for(bytes, 0);
}

// Mapped weights count as free memory, but a model whose weights gave way would crawl.
void Engine::unload_for(int64_t bytes, int keep) {
  const auto is_short = [&] {
    int count = 0;
    int64_t needed = bytes;
    std::unique_lock lock(mutex_);
    for (const PooledModel& model : models_) {
      if (!model.is_loaded) continue;
      ++count;
      needed += model.bytes + model.reranker_bytes;
    }
    lock.unlock();
    return count > keep && needed > options_.free_memory();
  };
  while (is_short() && unload_oldest(kAnyModel, "memory is short")) {
  }
}

void Engine::load_in_place_of_others(FunctionRef<void()> load_one) {
  for (;;) {
    try {
      return load_one();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory) throw;
      if (!unload_oldest(kAnyModel, "memory is short")) throw;
    }
  }
}

bool Engine::unload_oldest(FunctionRef<bool(const PooledModel&)> may_go, std::string_view reason) {
  PooledModel* oldest = nullptr;
  std::shared_ptr<ChatModel> loaded;
  std::shared_ptr<const embed::Encoder> encoder;
  {
    const std::scoped_lock lock(mutex_);
    for (PooledModel& model : models_) {
      if (!model.loaded_ && !model.encoder_) continue;
      if (model.users_ > 0 || !may_go(model)) continue;
      if (oldest == nullptr || model.last_used_ < oldest->last_used_) oldest = &model;
    }
    if (oldest == nullptr) return false;
    loaded = std::move(oldest->loaded_);
    encoder = std::move(oldest->encoder_);
    oldest->reranker_bytes = 0;
    oldest->keep_seconds_.reset();
  }
  loaded.reset();
  encoder.reset();
  return_freed_memory();
  oldest->is_loaded = false;
  log_(fmt::format("unloaded {}: {}", oldest->id, reason));
  return true;
}

// The disk's space is not free while a deleted file is mapped.
void Engine::close_withdrawn() {
  const auto is_withdrawn = [](const PooledModel& model) { return !model.is_offered_; };
  while (unload_oldest(is_withdrawn, "it has left the cache")) {
  }
  const std::scoped_lock lock(mutex_);
  for (PooledModel& model : models_) {
    if (model.is_offered_ || model.loaded_) continue;
    model.opened.reset();
    model.pipeline.reset();
  }
}

void Engine::watch() {
  const auto is_due = [this](const PooledModel& model) { return idle_time_left(model) == 0; };
  const auto stopped = [this] {
    std::unique_lock lock(mutex_);
    return stop_requested_.wait_for(lock, kWatchInterval, [this] { return stopping_.cancelled(); });
  };
  const auto has_lost_its_files = [](const PooledModel* model) {
    std::error_code ignored;
    return model->is_loaded && model->download && !fs::exists(model->storage.path, ignored);
  };
  while (!stopped()) {
    try {
      if (std::ranges::any_of(models(), has_lost_its_files)) look_at_cache();
    } catch (const std::exception& error) {
      log_(fmt::format("cannot read the cache: {}", error.what()));
    }
    const std::scoped_lock turn(loading_);
    try {
      close_withdrawn();
      while (unload_oldest(is_due, "it was idle")) {
      }
      unload_for(0, 1);
    } catch (const std::bad_alloc&) {
      continue;  // The next round tries again.
    }
  }
}

}  // namespace minnow::engine
