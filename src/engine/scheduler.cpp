#include "engine/scheduler.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <new>
#include <utility>

#include "base/memory_claims.h"
#include "base/os/processor.h"
#include "base/stopwatch.h"
#include "llm/generation.h"

namespace minnow::engine {
namespace {

// A shorter common prefix is not worth waiting for.
constexpr int64_t kLeastPrefixToAwait = 32;
// A reply that waits for memory tries this often, and whenever another of its model ends.
constexpr std::chrono::milliseconds kMemoryRetry(100);

bool mostly_shared(const llm::Transcript& one, const llm::Transcript& other) {
  const int64_t shared = one.common_prefix(other);
  const int64_t longer = std::max(one.size(), other.size());
  return shared == longer || (shared >= kLeastPrefixToAwait && 2 * shared > longer);
}

}  // namespace

struct Scheduler::Task {
  Task(llm::PrefixCache& cache, Job job)
      : transcript(job.prompt.transcript),
        on_done(std::move(job.on_done)),
        generation(cache, std::move(job.prompt), job.options, std::move(job.monitor)) {}

  /// Adds what it has read of its prompt since the last call.
  void count_reading(SchedulerCounters& counters) {
    const int64_t cached = generation.cached_rows();
    const int64_t prefilled = transcript.size() - cached - generation.unread_rows();
    counters.cached_tokens += cached - std::exchange(counted_cached, cached);
    counters.prefilled_tokens += prefilled - std::exchange(counted_prefilled, prefilled);
  }

  [[nodiscard]] bool cancelled() const {
    const CancelToken* token = generation.cancel_token();
    return token != nullptr && token->cancelled();
  }

  void cancel() {
    try {
      throw Error(ErrorCode::kCancelled, "interrupted");
    } catch (...) {  // Making the error can itself fail for want of memory.
      generation.abandon(std::current_exception());
    }
  }

  llm::Transcript transcript;  // Of the prompt.
  int64_t counted_cached = 0;
  int64_t counted_prefilled = 0;
  decltype(Job::on_done) on_done;
  llm::Generation generation;
  llm::Reply reply;  // Once it has ended: this, or the failure.
  std::exception_ptr failure;
};

Scheduler::Scheduler(const std::shared_ptr<const llm::Model>& model,
                     std::unique_ptr<llm::DraftPolicy> drafter, SchedulerOptions options,
                     SchedulerCounters& counters)
    : options_(std::move(options)),
      counters_(counters),
      cache_(model, std::move(drafter),
             options_.cache_budget.value_or(llm::PrefixCache::default_budget())),
      batch_(model),
      thread_([this, priority = os::thread_priority()] {
        os::become_worker(priority, 1);
        os::with_deep_stack([this] { serve(); });
      }) {}

Scheduler::~Scheduler() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
  counters_.cache_bytes = 0;
}

bool Scheduler::submit(std::vector<Job> jobs) {
  Tasks tasks;
  for (Job& job : jobs) tasks.emplace_back(cache_, std::move(job));
  const std::scoped_lock lock(mutex_);
  if (counters_.running + counters_.waiting >= options_.parallel + options_.queue) return false;
  counters_.waiting += std::ssize(tasks);
  arrivals_.splice(arrivals_.end(), tasks);
  changed_.notify_one();
  return true;
}

void Scheduler::serve() {
  while (take_arrivals()) {
    share_memory();
    admit();
    const bool stalled = running_.empty() && !waiting_.empty();
    try {
      step();
    } catch (const std::bad_alloc&) {
      if (!Expendable::drop_any()) running_.back().generation.abandon(std::current_exception());
    }
    retire(running_);
    if (stalled || !ended_.empty()) std::this_thread::sleep_for(kMemoryRetry);
  }
  for (Tasks* tasks : {&running_, &waiting_}) {
    for (Task& task : *tasks) task.cancel();
    retire(*tasks);
  }
}

// Sleeps while there is nothing to do. False means stop.
bool Scheduler::take_arrivals() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] {
    return stopping_ || !arrivals_.empty() || !waiting_.empty() || !running_.empty() ||
           !ended_.empty();
  });
  waiting_.splice(waiting_.end(), arrivals_);
  return !stopping_;
}

// The oldest reply never gives way to this model's others, so some reply always gets to its end.
void Scheduler::share_memory() {
  for (auto task = running_.begin(); task != running_.end();) {
    if (find_memory(*task)) {
      ++task;
      continue;
    }
    const auto newest = std::prev(running_.end());
    if (task == newest) task = running_.end();
    newest->generation.suspend();
    waiting_.splice(waiting_.begin(), running_, newest);
    const std::scoped_lock lock(mutex_);
    ++counters_.waiting;
    --counters_.running;
  }
  retire(running_);
}

// False means that it must wait for other replies. Otherwise it can go on, or it has ended.
bool Scheduler::find_memory(Task& task) const {
  llm::Generation& generation = task.generation;
  try {
    // Asked before each try, since a rival may end, and free its memory, just after one.
    for (bool had_rivals = generation.has_rivals(); !generation.claim_memory();
         had_rivals = generation.has_rivals()) {
      if (options_.free_some_memory()) continue;
      if (had_rivals || generation.has_rivals()) return false;
      throw generation.shortage();
    }
  } catch (...) {
    generation.abandon(std::current_exception());
  }
  return true;
}

void Scheduler::admit() {
  for (Task& task : waiting_) {
    if (task.cancelled()) task.cancel();
  }
  retire(waiting_);
  if (std::chrono::steady_clock::now() < next_admission_) return;

  for (auto next = waiting_.begin();
       next != waiting_.end() && std::ssize(running_) < options_.parallel;) {
    const auto task = next++;
    if (!can_start(*task)) continue;
    // Those behind it wait too, or a long prompt might never get its turn.
    if (!find_memory(*task)) {
      next_admission_ = std::chrono::steady_clock::now() + kMemoryRetry;
      break;
    }
    running_.splice(running_.end(), waiting_, task);
    const std::scoped_lock lock(mutex_);
    ++counters_.running;
    --counters_.waiting;
  }
  retire(running_);
}

// Not while much the same prompt is being read in its scope: that will leave it in the cache.
bool Scheduler::can_start(const Task& task) const {
  return std::ranges::none_of(running_, [&](const Task& other) {
    return !other.generation.decoding() &&
           other.generation.cache_scope() == task.generation.cache_scope() &&
           mostly_shared(task.transcript, other.transcript);
  });
}

void Scheduler::step() {
  if (running_.empty()) return;
  const int64_t chunk = model()->settings().chunk;
  std::vector<llm::Generation*> ready;
  for (Task& task : running_) {
    if (task.generation.ready(chunk)) ready.push_back(&task.generation);
  }
  if (ready.empty()) return running_.front().generation.await_media();
  // Every other pass favours short prompts, so that neither they nor a long one are held up.
  shortest_first_ = !shortest_first_;
  if (shortest_first_) std::ranges::sort(ready, {}, &llm::Generation::unread_rows);

  const auto decoding = std::ranges::count_if(ready, &llm::Generation::decoding);
  const int64_t rows = decoding > 0 ? std::min(chunk, pacer_.rows() + decoding) : chunk;
  const auto run = [&] {
    const Stopwatch stopwatch;
    batch_.step(ready, rows);
    return stopwatch.seconds();
  };
  if (decoding == 0) {
    run();
  } else if (decoding == std::ssize(ready)) {
    // Otherwise each of a token's hundreds of steps would wait for one of a vision tower's.
    model()->backend()->in_one_turn([&] { pacer_.note_decoding(run()); });
  } else {
    const bool fills_pass = std::ranges::any_of(ready, [&](const llm::Generation* generation) {
      return generation->unread_rows() >= rows;
    });
    const double seconds = run();
    if (fills_pass) pacer_.note_reading(seconds);
  }
  ++counters_.passes;
}

// The counters change first, so that whoever is told of the end finds them up to date.
void Scheduler::retire(Tasks& tasks) {
  for (auto next = tasks.begin(); next != tasks.end();) {
    const auto task = next++;
    task->count_reading(counters_);
    if (!task->generation.finished()) continue;
    try {
      task->reply = task->generation.take_reply();
    } catch (...) {
      task->failure = std::current_exception();
    }
    const llm::Reply& reply = task->reply;
    counters_.generated_tokens += std::ssize(reply.ids);
    counters_.drafted_tokens += reply.stats.drafted;
    counters_.accepted_tokens += reply.stats.accepted;
    if (reply.finish_reason == llm::FinishReason::kCancelled) ++counters_.cancelled;
    counters_.cache_bytes = cache_.bytes();
    --(&tasks == &running_ ? counters_.running : counters_.waiting);
    next_admission_ = {};
    ended_.splice(ended_.end(), tasks, task);
  }
  report_ends();
}

// A client that cannot be told for want of memory would wait for ever, so it is tried again.
void Scheduler::report_ends() {
  for (auto task = ended_.begin(); task != ended_.end();) {
    try {
      task->on_done(std::exchange(task->reply, {}), task->failure);
      task = ended_.erase(task);
    } catch (const std::bad_alloc&) {
      (task++)->failure = std::current_exception();
    }
  }
}

}  // namespace minnow::engine
