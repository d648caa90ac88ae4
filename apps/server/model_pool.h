#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/file_watch.h"
#include "diffusion/pipeline.h"
#include "engine/scheduler.h"
#include "engine/structured.h"
#include "server/options.h"

namespace minnow::server {

enum class ModelKind : uint8_t { kChat, kImage };

/// A chat model while it is in memory.
struct LoadedModel {
  engine::Scheduler scheduler;
  engine::OutputPlanner planner;
};

struct ServedModel {
  std::string id;
  engine::ModelRequest request;
  int64_t created = 0;  // When the server began to offer it, in Unix seconds.
  ModelKind kind = ModelKind::kChat;

  // One of these, by its kind. The pool replaces it when files change, so requests must not read
  // it.
  std::shared_ptr<diffusion::Pipeline> pipeline;
  std::optional<engine::OpenedModel> opened;

  // Of a chat model.
  std::atomic<int64_t> context{0};
  std::atomic<int64_t> bytes{0};  // That it takes once loaded, without any conversation.
  std::atomic<bool> sees_images{false};
  std::atomic<bool> thinks{false};
  engine::SchedulerCounters counters;
  std::atomic<bool> is_loaded{false};

 private:
  friend class ModelPool;

  // Under the pool's mutex.
  std::shared_ptr<LoadedModel> loaded_;        // Leases keep one alive after it has been replaced.
  std::shared_ptr<FileWatch> unmapped_files_;  // Its configuration and tokenizer.
  int users_ = 0;
  Clock::time_point last_used_;
};

/// The models of one server. A chat model is loaded when it is needed, and unloaded when it has
/// been idle or its memory is wanted. A model whose files have changed is opened again for the next
/// request. Any thread may use the pool.
class ModelPool {
 public:
  /// Keeps a model loaded while it lives.
  using Lease = std::unique_ptr<LoadedModel, std::function<void(LoadedModel*)>>;

  /// Downloads, converts and checks every model, and loads the first chat model. `options` must
  /// outlive the pool.
  ModelPool(const ServerOptions& options, const Monitor& monitor);
  ~ModelPool();

  [[nodiscard]] const std::list<ServedModel>& models() const { return models_; }

  /// By its id, or as it was given to the server; null if there is none.
  [[nodiscard]] ServedModel* named(std::string_view name);
  /// Any name reaches the only model of its kind, and an empty one the first. Throws Refusal.
  [[nodiscard]] ServedModel& find(std::string_view name, ModelKind kind);

  /// Waits for a chat model to load, if it must.
  [[nodiscard]] Lease acquire(ServedModel& model);
  /// Of an image model, as its files are now.
  [[nodiscard]] std::shared_ptr<diffusion::Pipeline> pipeline_of(ServedModel& model);

  /// Unloads models that are not in use, the least recent first, until `bytes` more would fit.
  void make_room(int64_t bytes);

  /// Makes loading fail from now on, so that nobody waits for it.
  void stop_loading() { stopping_.cancel(); }

 private:
  void add(const engine::ModelRequest& request, const Monitor& monitor);
  void open(ServedModel& model, const engine::ModelRequest& request, const Monitor& monitor);
  void reopen(ServedModel& model, const std::filesystem::path& folder);
  [[nodiscard]] Lease lease_if_current(ServedModel& model);
  void as_loading(const ServedModel& model, FunctionRef<void()> work) const;
  void load(ServedModel& model, const Monitor& monitor);
  void unload_for(int64_t bytes, int keep);
  bool unload_another(const ServedModel& needy);
  bool unload_oldest(Clock::time_point unused_since, std::string_view reason,
                     const ServedModel* except = nullptr);
  void watch();

  const ServerOptions& options_;
  std::list<ServedModel> models_;
  CancelToken stopping_;

  std::mutex loading_;  // Held while a model is loaded or unloaded. Taken before `mutex_`.
  std::mutex mutex_;
  std::condition_variable stop_requested_;
  std::thread watcher_;
};

}  // namespace minnow::server
