#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/file_watch.h"
#include "base/memory.h"
#include "engine/chat_model.h"
#include "engine/encoders.h"
#include "engine/model_card.h"
#include "engine/models.h"
#include "engine/rendering.h"
#include "engine/unavailable.h"
#include "hub/hub.h"

namespace minnow::engine {

/// "chat", "image", "embedding" or "reranker".
[[nodiscard]] std::string_view name_of(ModelKind kind);

struct EngineOptions {
  std::vector<ModelRequest> models;  // Of any kinds.
  bool offers_cache = false;         // Whether every download that Minnow can run is offered too.
  ModelRequest others;               // The settings of those, and of any that are pulled.
  SchedulerOptions scheduling;       // Of each chat model.
  /// After this long unused a model is unloaded; 0 is never. If unset, ten minutes, or never for a
  /// model that is the only one in `models`.
  std::optional<double> idle_seconds;
  std::function<int64_t()> free_memory = available_memory;  // Tests replace it.
};

/// Takes one line. Any thread may call it.
using LineSink = std::function<void(std::string_view)>;

struct PooledModel {
  std::string id;
  ModelRequest request;
  int64_t created = 0;  // When the engine began to offer it, in Unix seconds.
  ModelKind kind = ModelKind::kChat;
  ModelStorage storage;
  /// Its folder in the cache, if it is offered for being there and was not named in the options.
  std::optional<std::filesystem::path> download;

  // One of these, by its kind, once it has been opened. The pool replaces it when files change, so
  // requests must not read it.
  std::shared_ptr<diffusion::Pipeline> pipeline;
  std::optional<OpenedModel> opened;

  // Of any but an image model.
  std::atomic<int64_t> bytes{0};           // That it takes once loaded, without any conversation.
  std::atomic<int64_t> reranker_bytes{0};  // Of a chat model's second copy, while that is loaded.
  SchedulerCounters counters;
  std::atomic<bool> is_loaded{false};

 private:
  friend class Engine;

  // Under the pool's mutex.
  std::shared_ptr<ChatModel> loaded_;          // Leases keep one alive after it has been replaced.
  std::shared_ptr<FileWatch> unmapped_files_;  // Its configuration and tokenizer.
  std::shared_ptr<const embed::Encoder> encoder_;
  std::optional<ModelCard> card_;
  std::optional<double> keep_seconds_;  // What a client has asked for, since it was loaded.
  bool is_offered_ = true;
  int users_ = 0;
  std::chrono::steady_clock::time_point last_used_;
};

/// Models that share one machine. A model of text is loaded when it is needed, and unloaded when it
/// has been idle or its memory is wanted. A model whose files have changed is opened again for the
/// next request. Any thread may use the pool. A PooledModel lasts as long as the pool does, even
/// once it is no longer offered.
class Engine {
 public:
  /// Keeps a model loaded while it lives.
  using Lease = std::unique_ptr<ChatModel, std::function<void(ChatModel*)>>;

  /// Downloads, converts and checks every named model, and loads the encoders and the first chat
  /// model among them, telling `monitor`. Any other is not opened until it is acquired. `log` hears
  /// of each model that is loaded or unloaded, and `warn` of later loads' warnings.
  Engine(EngineOptions options, LineSink log, LineSink warn, const Monitor& monitor);
  ~Engine();

  /// Those on offer: the named ones, and then downloads as the last look at the cache found them.
  [[nodiscard]] std::vector<PooledModel*> models();
  /// Offers the downloads that have appeared, and withdraws those that have gone or moved on.
  void look_at_cache();

  /// By its id, or as it was given; null if there is none. The case, the owner and Ollama's
  /// `:latest` do not matter where one model fits. It looks at the cache if need be, and never
  /// takes `name` for a path.
  [[nodiscard]] PooledModel* named(std::string_view name);
  /// Any name reaches the only model of its kind, and an empty one the first; otherwise null. Among
  /// downloads, a hub name reaches only its own, and an empty one prefers one that is loaded.
  [[nodiscard]] PooledModel* find(std::string_view name, ModelKind kind);

  /// The first time, it may have to read the model's tokenizer.
  [[nodiscard]] ModelCard card_of(PooledModel& model);
  /// It reads nothing, and is empty if nothing has been read.
  [[nodiscard]] ModelCard known_card(const PooledModel& model);

  /// Downloads a hub name, or brings it up to date, and offers it. Null if it cannot be run. A
  /// model that is on offer from a folder has nothing to fetch.
  PooledModel* pull(std::string_view typed, const Monitor& monitor);
  /// Deletes a download, as remove_model() does. Replies in progress go on.
  void remove(PooledModel& model);

  /// Waits for a chat model to load, if it must. This and the next two throw Unavailable.
  [[nodiscard]] Lease acquire(PooledModel& model);
  /// The same for an embedding model or a reranker, which stays loaded while the pointer lives. A
  /// chat model is loaded as a reranker, and throws Error if it is not one.
  [[nodiscard]] std::shared_ptr<const embed::Encoder> acquire_encoder(PooledModel& model);
  /// Of an image model, as its files are now.
  [[nodiscard]] std::shared_ptr<diffusion::Pipeline> pipeline_of(PooledModel& model);

  /// Replaces the idle time of a model that is loaded, until it is unloaded. It may be infinite.
  void keep_loaded(PooledModel& model, double seconds);
  /// Now, or if it is in use, once it no longer is.
  void unload(PooledModel& model);
  /// Until it is unloaded for being idle, if it is not used again. It may be infinite.
  [[nodiscard]] double seconds_left(const PooledModel& model);

  /// Unloads models that are not in use, the least recent first, until `bytes` more would fit.
  void make_room(int64_t bytes);

  /// Makes loading fail from now on, so that nobody waits for it.
  void stop_loading() { stopping_.cancel(); }

 private:
  using Clock = std::chrono::steady_clock;

  void add(const ModelRequest& request, const Monitor& monitor);
  void offer(const hub::CachedModel& download);
  [[nodiscard]] PooledModel* match(std::string_view name);
  void describe(PooledModel& model, const llm::Model* loaded);
  void open(PooledModel& model, const ModelRequest& request, const Monitor& monitor);
  void reopen(PooledModel& model, const std::filesystem::path& folder);
  [[nodiscard]] Lease lease_if_current(PooledModel& model);
  [[nodiscard]] std::shared_ptr<const embed::Encoder> encoder_if_current(PooledModel& model);
  void end_use(PooledModel& model);
  void load_as_encoder(PooledModel& model, const ModelRequest& request, const Monitor& monitor);
  void as_loading(const PooledModel& model, FunctionRef<void()> work) const;
  void load(PooledModel& model, const Monitor& monitor);
  void unload_for(int64_t bytes, int keep);
  bool unload_another(const PooledModel& needy);
  /// Of those that nobody uses. `may_go` is called under `mutex_`.
  bool unload_oldest(FunctionRef<bool(const PooledModel&)> may_go, std::string_view reason);
  /// Only loading tells whether a model fits a GPU, so it tries again after each model that goes.
  void load_in_place_of_others(FunctionRef<void()> load_one);
  /// As seconds_left(), for one who holds `mutex_`.
  [[nodiscard]] double idle_time_left(const PooledModel& model) const;
  void close_withdrawn();
  void watch();

  const EngineOptions options_;
  const LineSink log_;
  const LineSink warn_;
  std::list<PooledModel> models_;  // It grows under `mutex_`.
  CancelToken stopping_;

  std::mutex looking_;  // Held while the cache is looked at. Taken before `mutex_`.
  std::set<std::filesystem::path> pulled_;  // Under `looking_`.
  std::atomic<Clock::time_point> looked_at_{Clock::time_point()};
  std::mutex reading_card_;  // One tokenizer at a time is read for a card. Taken before `mutex_`.

  std::mutex loading_;  // Held while a model is loaded or unloaded. Taken before `mutex_`.
  std::mutex mutex_;
  std::condition_variable stop_requested_;
  std::thread watcher_;
};

}  // namespace minnow::engine
