#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "engine/pass_pacer.h"
#include "llm/batch.h"
#include "llm/prefix_cache.h"
#include "llm/prompt.h"
#include "llm/reply.h"

namespace minnow::engine {

/// One reply to be made. Its callbacks run on the scheduler's thread, and must not block.
struct Job {
  llm::Prompt prompt;
  llm::ReplyOptions options;
  Monitor monitor;  // Its token must live as long as `on_done` does.
  /// Called once: with the reply, even a cancelled one, or else with what it failed with. If it
  /// throws std::bad_alloc, it is called again with that.
  std::function<void(llm::Reply, const std::exception_ptr&)> on_done;
};

struct SchedulerOptions {
  int parallel = 8;  // Replies in one pass.
  int queue = 64;    // Those that may wait besides.
  /// Called on the scheduler's thread when a reply lacks memory. True means that some was freed.
  std::function<bool()> free_some_memory = [] { return false; };
  /// In bytes, as PrefixCache takes it; unset suits the free memory. For one reply, 0 is fastest.
  std::optional<int64_t> cache_budget;
};

/// Any thread may read these at any time.
struct SchedulerCounters {
  using Count = std::atomic<int64_t>;

  Count running{0};
  Count waiting{0};
  Count cache_bytes{0};

  // Totals.
  Count passes{0};
  Count prefilled_tokens{0};
  Count cached_tokens{0};
  Count generated_tokens{0};
  Count drafted_tokens{0};
  Count accepted_tokens{0};
  Count cancelled{0};
};

/// Makes the replies of one model on a thread of its own, several in each pass over the weights and
/// with one prefix cache. Each is the reply that it would be alone. Any thread may submit.
/// Pictures are encoded on other threads, while the replies that have no need of them go on.
///
/// When memory is short, cached prefixes go first. Then the newest replies give up their states and
/// wait. A reply fails only if it does not fit with no other running.
class Scheduler {
 public:
  /// `drafter` may be null. `counters` must outlive it.
  Scheduler(const std::shared_ptr<const llm::Model>& model,
            std::unique_ptr<llm::DraftPolicy> drafter, SchedulerOptions options,
            SchedulerCounters& counters);
  /// What is unfinished after the pass in progress ends as cancelled.
  ~Scheduler();

  [[nodiscard]] const std::shared_ptr<const llm::Model>& model() const { return cache_.model(); }

  /// Takes all the jobs or none. False means that the queue is full; a job that cannot be run, such
  /// as one with too long a prompt, throws.
  [[nodiscard]] bool submit(std::vector<Job> jobs);

  /// Frees the cached prefixes. Any thread may call it.
  void clear_cache() { cache_.clear(); }
  /// Null without `--prompt-cache`. Any thread may use it.
  [[nodiscard]] llm::DiskCache* disk_cache() const { return cache_.disk(); }

 private:
  struct Task;
  using Tasks = std::list<Task>;  // Moving a task between lists allocates nothing.

  void serve();
  bool take_arrivals();
  void share_memory();
  [[nodiscard]] bool find_memory(Task& task) const;
  void admit();
  [[nodiscard]] bool can_start(const Task& task) const;
  void step();
  void retire(Tasks& tasks);
  void report_ends();

  SchedulerOptions options_;
  SchedulerCounters& counters_;

  // The scheduler's thread has these to itself.
  llm::PrefixCache cache_;
  llm::Batch batch_;
  Tasks waiting_;
  Tasks running_;  // The oldest first.
  Tasks ended_;    // Those that have not been told yet.
  std::chrono::steady_clock::time_point next_admission_;
  PassPacer pacer_;
  bool shortest_first_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  Tasks arrivals_;
  bool stopping_ = false;

  std::thread thread_;
};

}  // namespace minnow::engine
