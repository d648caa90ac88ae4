#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "base/thread_pool.h"

// Passes take turns on the cores, in the order in which they ask. A long pass gives way between its
// steps, once it has run for half as long as it had to wait. So beside a stream whose tokens take
// 60 ms each, a vision tower runs for 30 ms and the rest of a step after every token.

namespace minnow::cpu {

/// The threads of one or more back ends, and the queue for them.
class Crew {
 public:
  /// Users of the same number of threads get the same pool, which ends with the last of them.
  [[nodiscard]] std::shared_ptr<ThreadPool> pool(int threads);

 private:
  friend class Turn;

  std::mutex mutex_;
  std::map<int, std::weak_ptr<ThreadPool>> pools_;
  std::atomic<uint32_t> next_ticket_{0};
  std::atomic<uint32_t> serving_{0};
  std::atomic<std::thread::id> holder_{std::thread::id()};
};

/// One back end's part of a crew.
class Workers {
 public:
  /// Decoding is bound by memory rather than arithmetic, so another number of threads may suit it;
  /// 0 means the same.
  explicit Workers(int threads, int decode_threads = 0,
                   std::shared_ptr<Crew> crew = std::make_shared<Crew>());

  [[nodiscard]] int size() const { return pool_->size(); }

 private:
  friend class Turn;

  std::shared_ptr<Crew> crew_;
  std::shared_ptr<ThreadPool> pool_;
  std::shared_ptr<ThreadPool> decode_pool_;
};

/// While it lives, this thread has the crew. One that is made within another is a part of that one,
/// and never gives way.
class Turn {
 public:
  explicit Turn(Workers& workers);
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  /// Call between jobs. If others are waiting and its time is up, it goes to the back of the
  /// queue.
  void give_way();

  [[nodiscard]] ThreadPool& pool(bool decoding = false) const {
    return decoding ? *workers_.decode_pool_ : *workers_.pool_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  void take();
  void leave();

  Workers& workers_;
  Crew& crew_;
  bool nested_;
  Clock::time_point due_;
};

}  // namespace minnow::cpu
