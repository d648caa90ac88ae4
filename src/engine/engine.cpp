#include "engine/engine.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <ctime>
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
  fs::path path = fs::absolute(model).lexically_normal();
  if (fs::is_regular_file(path, ignored) && load::is_gguf(path)) {
    return repair_utf8(gguf_model_name(path.filename().string()));
  }
  if (!path.has_filename() || !fs::is_directory(path, ignored)) path = path.parent_path();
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

/// `loaded` may be null; it saves reading the files again.
void describe(PooledModel& model, const llm::Model* loaded) {
  const OpenedModel& opened = *model.opened;
  const llm::ModelFacts facts = loaded ? loaded->facts() : opened.inspect();
  const llm::ModelFiles files = opened.files();
  model.context = facts.context;
  model.sees_images = facts.sees_images;
  // A GGUF file is both, and may be only the first of several.
  const int64_t stored = files.graph == files.weights
                             ? facts.architecture.weight_bytes
                             : size_or_zero(files.graph) + size_or_zero(files.weights);
  model.bytes = stored + facts.arena_bytes;
  model.thinks = opened.knows_thinking(loaded);
}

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
  } else if (const std::optional<embed::Task> task = encoder_task(request, monitor)) {
    model.kind = task == embed::Task::kEmbed ? ModelKind::kEmbedding : ModelKind::kReranker;
    return load_as_encoder(model, request, monitor);
  }
  open(model, request, monitor);
}

PooledModel* Engine::named(std::string_view name) {
  auto found = std::ranges::find(models_, name, &PooledModel::id);
  if (found == models_.end()) {
    found = std::ranges::find(models_, name, [](const PooledModel& m) { return m.request.model; });
  }
  return found == models_.end() ? nullptr : &*found;
}

PooledModel* Engine::find(std::string_view name, ModelKind kind) {
  if (PooledModel* model = named(name); model != nullptr && model->kind == kind) return model;
  const auto first = std::ranges::find(models_, kind, &PooledModel::kind);
  const auto count = std::ranges::count(models_, kind, &PooledModel::kind);
  return count == 1 || (count > 1 && name.empty()) ? &*first : nullptr;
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
  const bool changed = stale || !model.unmapped_files_->is_current();
  stale.reset();
  as_loading(model, [&] {
    if (changed) reopen(model, model.opened->files().folder);
    unload_for(model.bytes, 0);
    require_memory(kTokenizerGrowth * size_or_zero(model.opened->files().tokenizer),
                   "its tokenizer");
    load(model, {.on_warning = warn_, .cancel = &stopping_});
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
    unload_for(model.bytes, 0);
    ModelRequest request = model.request;
    request.offline = true;  // No client's request starts a download.
    load_as_encoder(model, request, {.on_warning = warn_, .cancel = &stopping_});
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
  if (model.kind == ModelKind::kChat) {
    model.reranker_bytes = encoder->network().bytes();
  } else {
    model.context = encoder->parts().form.max_tokens;
    model.bytes = encoder->network().bytes();
  }
  log_(fmt::format("loaded {} in {:.2f} s", model.id, watch.seconds()));
  const std::scoped_lock lock(mutex_);
  model.encoder_.swap(encoder);
  model.last_used_ = Clock::now();
  model.is_loaded = true;
}

std::shared_ptr<diffusion::Pipeline> Engine::pipeline_of(PooledModel& model) {
  const auto held = [&] {
    const std::scoped_lock lock(mutex_);
    return model.pipeline;
  };
  if (auto pipeline = held(); pipeline->bundle().files->is_current()) return pipeline;
  const std::scoped_lock turn(loading_);
  if (const auto pipeline = held(); !pipeline->bundle().files->is_current()) {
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
  return turn.owns_lock() && unload_oldest(Clock::now(), "memory is short", &needy);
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
    for (const PooledModel& model : models_) {
      if (!model.is_loaded) continue;
      ++count;
      needed += model.bytes + model.reranker_bytes;
    }
    return count > keep && needed > options_.free_memory();
  };
  while (is_short() && unload_oldest(Clock::now(), "memory is short")) {
  }
}

bool Engine::unload_oldest(Clock::time_point unused_since, std::string_view reason,
                           const PooledModel* except) {
  PooledModel* oldest = nullptr;
  std::shared_ptr<ChatModel> loaded;
  std::shared_ptr<const embed::Encoder> encoder;
  {
    const std::scoped_lock lock(mutex_);
    for (PooledModel& model : models_) {
      if (&model == except) continue;
      if (!model.loaded_ && !model.encoder_) continue;
      if (model.users_ > 0 || model.last_used_ > unused_since) continue;
      if (oldest == nullptr || model.last_used_ < oldest->last_used_) oldest = &model;
    }
    if (oldest == nullptr) return false;
    loaded = std::move(oldest->loaded_);
    encoder = std::move(oldest->encoder_);
    oldest->reranker_bytes = 0;
  }
  loaded.reset();
  encoder.reset();
  return_freed_memory();
  oldest->is_loaded = false;
  log_(fmt::format("unloaded {}: {}", oldest->id, reason));
  return true;
}

void Engine::watch() {
  const double idle = options_.idle_seconds.value_or(models_.size() > 1 ? kDefaultIdleSeconds : 0);
  const auto idle_time =
      std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(idle));
  const auto stopped = [this] {
    std::unique_lock lock(mutex_);
    return stop_requested_.wait_for(lock, kWatchInterval, [this] { return stopping_.cancelled(); });
  };
  while (!stopped()) {
    const std::scoped_lock turn(loading_);
    try {
      while (idle > 0 && unload_oldest(Clock::now() - idle_time, "it was idle")) {
      }
      unload_for(0, 1);
    } catch (const std::bad_alloc&) {
      continue;  // The next round tries again.
    }
  }
}

}  // namespace minnow::engine
