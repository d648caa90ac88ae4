#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "base/file_watch.h"
#include "base/memory.h"
#include "engine/chat_model.h"
#include "engine/encoders.h"
#include "engine/models.h"
#include "engine/rendering.h"
#include "engine/unavailable.h"

namespace minnow::engine {

enum class ModelKind : uint8_t { kChat, kImage, kEmbedding, kReranker };

/// "chat", "image", "embedding" or "reranker".
[[nodiscard]] std::string_view name_of(ModelKind kind);

struct EngineOptions {
  std::vector<ModelRequest> models;  // Of any kinds.
  SchedulerOptions scheduling;       // Of each chat model.
  /// After this long unused a model is unloaded; 0 is never. If unset, ten minutes when there are
  /// several models, and never when there is one.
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

  // One of these, by its kind. The pool replaces it when files change, so requests must not read
  // it.
  std::shared_ptr<diffusion::Pipeline> pipeline;
  std::optional<OpenedModel> opened;

  // Of any but an image model.
  std::atomic<int64_t> context{0};
  std::atomic<int64_t> bytes{0};           // That it takes once loaded, without any conversation.
  std::atomic<int64_t> reranker_bytes{0};  // Of a chat model's second copy, while that is loaded.
  std::atomic<bool> sees_images{false};
  std::atomic<bool> thinks{false};
  SchedulerCounters counters;
  std::atomic<bool> is_loaded{false};

 private:
  friend class Engine;

  // Under the pool's mutex.
  std::shared_ptr<ChatModel> loaded_;          // Leases keep one alive after it has been replaced.
  std::shared_ptr<FileWatch> unmapped_files_;  // Its configuration and tokenizer.
  std::shared_ptr<const embed::Encoder> encoder_;
  int users_ = 0;
  std::chrono::steady_clock::time_point last_used_;
};

/// Models that share one machine. A model of text is loaded when it is needed, and unloaded when it
/// has been idle or its memory is wanted. A model whose files have changed is opened again for the
/// next request. Any thread may use the pool.
class Engine {
 public:
  /// Keeps a model loaded while it lives.
  using Lease = std::unique_ptr<ChatModel, std::function<void(ChatModel*)>>;

  /// Downloads, converts and checks every model, and loads the encoders and the first chat model,
  /// telling `monitor`. `log` hears of each model that is loaded or unloaded, and `warn` of later
  /// loads' warnings.
  Engine(EngineOptions options, LineSink log, LineSink warn, const Monitor& monitor);
  ~Engine();

  [[nodiscard]] const std::list<PooledModel>& models() const { return models_; }

  /// By its id, or as it was given; null if there is none.
  [[nodiscard]] PooledModel* named(std::string_view name);
  /// Any name reaches the only model of its kind, and an empty one the first; otherwise null.
  [[nodiscard]] PooledModel* find(std::string_view name, ModelKind kind);

  /// Waits for a chat model to load, if it must. This and the next two throw Unavailable.
  [[nodiscard]] Lease acquire(PooledModel& model);
  /// The same for an embedding model or a reranker, which stays loaded while the pointer lives. A
  /// chat model is loaded as a reranker, and throws Error if it is not one.
  [[nodiscard]] std::shared_ptr<const embed::Encoder> acquire_encoder(PooledModel& model);
  /// Of an image model, as its files are now.
  [[nodiscard]] std::shared_ptr<diffusion::Pipeline> pipeline_of(PooledModel& model);

  /// Unloads models that are not in use, the least recent first, until `bytes` more would fit.
  void make_room(int64_t bytes);

  /// Makes loading fail from now on, so that nobody waits for it.
  void stop_loading() { stopping_.cancel(); }

 private:
  using Clock = std::chrono::steady_clock;

  void add(const ModelRequest& request, const Monitor& monitor);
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
  bool unload_oldest(Clock::time_point unused_since, std::string_view reason,
                     const PooledModel* except = nullptr);
  void watch();

  const EngineOptions options_;
  const LineSink log_;
  const LineSink warn_;
  std::list<PooledModel> models_;
  CancelToken stopping_;

  std::mutex loading_;  // Held while a model is loaded or unloaded. Taken before `mutex_`.
  std::mutex mutex_;
  std::condition_variable stop_requested_;
  std::thread watcher_;
};

}  // namespace minnow::engine
