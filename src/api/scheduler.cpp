#include "api/scheduler.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "base/memory.h"
#include "llm/generation.h"

namespace minnow::api {
namespace {

// A prompt is read in passes of this size while others are decoding, so that they keep flowing.
constexpr int64_t kRowsBesideDecoding = 128;
// A shorter common prefix is not worth waiting for.
constexpr int64_t kLeastPrefixToAwait = 32;

bool mostly_shared(const llm::Transcript& one, const llm::Transcript& other) {
  const int64_t shared = one.common_prefix(other);
  const int64_t longer = std::max(one.size(), other.size());
  return shared == longer || (shared >= kLeastPrefixToAwait && 2 * shared > longer);
}

}  // namespace

struct Scheduler::Task {
  Task(llm::PrefixCache& cache, Job job, SchedulerCounters& counters)
      : transcript(job.prompt.transcript),
        unread(transcript.size()),
        on_done(std::move(job.on_done)),
        generation(cache, std::move(job.prompt), job.options,
                   counting(std::move(job.monitor), counters)) {}

  /// Follows the reading of the prompt, which is the first task that a Generation reports.
  Monitor counting(Monitor monitor, SchedulerCounters& counters) {
    monitor.on_progress = [this, &counters, told = std::move(monitor.on_progress),
                           reading = std::optional<std::string>()](const Progress& now) mutable {
      if (!reading) {
        reading = now.task;
        counters.cached_tokens += unread - now.total;
        unread = now.total;
      } else if (now.task == *reading) {
        counters.prefilled_tokens += unread - (now.total - now.done);
        unread = now.total - now.done;
      }
      if (told) told(now);
    };
    return monitor;
  }

  [[nodiscard]] bool cancelled() const {
    const CancelToken* token = generation.cancel_token();
    return token != nullptr && token->cancelled();
  }

  void cancel() {
    generation.abandon(std::make_exception_ptr(Error(ErrorCode::kCancelled, "interrupted")));
  }

  llm::Transcript transcript;  // Of the prompt.
  int64_t unread;              // Of its rows.
  decltype(Job::on_done) on_done;
  llm::Generation generation;
};

Scheduler::Scheduler(const std::shared_ptr<const llm::Model>& model,
                     std::unique_ptr<llm::Drafter> drafter, SchedulerOptions options,
                     SchedulerCounters& counters)
    : options_(options),
      counters_(counters),
      cache_(model, std::move(drafter), llm::PrefixCache::default_budget()),
      batch_(model),
      thread_([this] { serve(); }) {}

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
  for (Job& job : jobs) tasks.push_back(std::make_unique<Task>(cache_, std::move(job), counters_));
  const std::scoped_lock lock(mutex_);
  if (counters_.running + counters_.waiting >= options_.parallel + options_.queue) return false;
  counters_.waiting += std::ssize(tasks);
  std::ranges::move(tasks, std::back_inserter(arrivals_));
  changed_.notify_one();
  return true;
}

void Scheduler::serve() {
  while (take_arrivals()) {
    admit();
    step();
    retire(running_);
  }
  for (Tasks* tasks : {&running_, &waiting_}) {
    for (const auto& task : *tasks) task->cancel();
    retire(*tasks);
  }
}

// Sleeps while there is nothing to do. False means stop.
bool Scheduler::take_arrivals() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] {
    return stopping_ || !arrivals_.empty() || !waiting_.empty() || !running_.empty();
  });
  std::ranges::move(arrivals_, std::back_inserter(waiting_));
  arrivals_.clear();
  return !stopping_;
}

void Scheduler::admit() {
  for (const auto& task : waiting_) {
    if (task->cancelled()) task->cancel();
  }
  retire(waiting_);

  const StateSize& state = model()->facts().state;
  for (auto next = waiting_.begin();
       next != waiting_.end() && std::ssize(running_) < options_.parallel;) {
    if (!can_start(**next)) {
      ++next;
      continue;
    }
    int64_t rows = (*next)->unread;
    for (const auto& task : running_) rows += task->unread;
    // Those behind it wait too, or a long prompt might never get its turn.
    if (!running_.empty() && state.fixed + state.per_row * rows > available_memory()) break;
    running_.push_back(std::move(*next));
    next = waiting_.erase(next);
    const std::scoped_lock lock(mutex_);
    ++counters_.running;
    --counters_.waiting;
  }
}

// Not while much the same prompt is being read: that will leave it in the cache.
bool Scheduler::can_start(const Task& task) const {
  return std::ranges::none_of(running_, [&](const auto& other) {
    return !other->generation.decoding() &&
           other->generation.cache_scope() == task.generation.cache_scope() &&
           mostly_shared(task.transcript, other->transcript);
  });
}

void Scheduler::step() {
  if (running_.empty()) return;
  std::vector<Task*> order;
  for (const auto& task : running_) order.push_back(task.get());
  // Every other pass favours short prompts, so that neither they nor a long one are held up.
  shortest_first_ = !shortest_first_;
  if (shortest_first_) std::ranges::sort(order, {}, &Task::unread);

  std::vector<llm::Generation*> generations(order.size());
  std::ranges::transform(order, generations.begin(), [](Task* task) { return &task->generation; });
  const int64_t chunk = model()->settings().chunk;
  const bool decoding = std::ranges::any_of(generations, &llm::Generation::decoding);
  batch_.step(generations, decoding ? std::min(chunk, kRowsBesideDecoding) : chunk);
  ++counters_.passes;
}

// The counters change first, so that whoever is told of the end finds them up to date.
void Scheduler::retire(Tasks& tasks) {
  for (auto& task : tasks) {
    if (!task->generation.finished()) continue;
    llm::Reply reply;
    std::exception_ptr failure;
    try {
      reply = task->generation.take_reply();
    } catch (...) {
      failure = std::current_exception();
    }
    counters_.generated_tokens += std::ssize(reply.ids);
    counters_.drafted_tokens += reply.stats.drafted;
    counters_.accepted_tokens += reply.stats.accepted;
    if (reply.finish_reason == llm::FinishReason::kCancelled) ++counters_.cancelled;
    counters_.cache_bytes = cache_.bytes();
    --(&tasks == &running_ ? counters_.running : counters_.waiting);
    task->on_done(std::move(reply), failure);
    task.reset();
  }
  std::erase(tasks, nullptr);
}

}  // namespace minnow::api
