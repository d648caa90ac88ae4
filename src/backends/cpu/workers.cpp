#include "backends/cpu/workers.h"

#include <utility>

namespace minnow::cpu {

std::shared_ptr<ThreadPool> Crew::pool(int threads) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<ThreadPool> pool = pools_[threads].lock();
  if (!pool) pools_[threads] = pool = std::make_shared<ThreadPool>(threads);
  return pool;
}

Workers::Workers(int threads, int decode_threads, std::shared_ptr<Crew> crew)
    : crew_(std::move(crew)),
      pool_(crew_->pool(threads)),
      decode_pool_(decode_threads != 0 ? crew_->pool(decode_threads) : pool_) {}

Turn::Turn(Workers& workers)
    : workers_(workers),
      crew_(*workers.crew_),
      nested_(crew_.holder_.load() == std::this_thread::get_id()) {
  if (!nested_) take();
}

Turn::~Turn() {
  if (!nested_) leave();
}

void Turn::give_way() {
  if (nested_ || crew_.next_ticket_ - crew_.serving_ == 1 || Clock::now() < due_) return;
  leave();
  take();
}

void Turn::take() {
  const Clock::time_point asked = Clock::now();
  const uint32_t ticket = crew_.next_ticket_++;
  for (uint32_t now = 0; (now = crew_.serving_) != ticket;) crew_.serving_.wait(now);
  crew_.holder_ = std::this_thread::get_id();
  const Clock::time_point granted = Clock::now();
  due_ = granted + (granted - asked) / 2;
}

void Turn::leave() {
  crew_.holder_ = std::thread::id();
  if (++crew_.serving_ != crew_.next_ticket_) crew_.serving_.notify_all();
}

}  // namespace minnow::cpu
