#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "base/thread_pool.h"

namespace minnow::cpu {

/// A back end's threads, which its runners hold in turn. Turns come in the order asked for, so a
/// chat is never starved by a long render.
class Workers {
 public:
  /// Decoding is bound by memory rather than arithmetic, so another number of threads may suit it;
  /// 0 means the same.
  explicit Workers(int threads, int decode_threads = 0) : pool_(threads) {
    if (decode_threads != 0 && decode_threads != threads) decode_pool_.emplace(decode_threads);
  }

  [[nodiscard]] int size() const { return pool_.size(); }

  class Turn {
   public:
    explicit Turn(Workers& workers) : workers_(workers) {
      const uint32_t ticket = workers.next_ticket_++;
      for (uint32_t now = 0; (now = workers.serving_) != ticket;) workers.serving_.wait(now);
    }
    ~Turn() {
      if (++workers_.serving_ != workers_.next_ticket_) workers_.serving_.notify_all();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    [[nodiscard]] ThreadPool& pool(bool decoding = false) const {
      return decoding && workers_.decode_pool_ ? *workers_.decode_pool_ : workers_.pool_;
    }

   private:
    Workers& workers_;
  };

 private:
  ThreadPool pool_;
  std::optional<ThreadPool> decode_pool_;
  std::atomic<uint32_t> next_ticket_{0};
  std::atomic<uint32_t> serving_{0};
};

}  // namespace minnow::cpu
