#include "base/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/checked.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/os/processor.h"

namespace minnow {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // MXCSR's FTZ and DAZ.
uint64_t float_mode() { return __builtin_ia32_stmxcsr(); }
void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
void relax() { __builtin_ia32_pause(); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1U << 24;  // FPCR's FZ.
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
void relax() { asm volatile("yield"); }
#else
constexpr uint64_t kFlushBits = 0;
uint64_t float_mode() { return 0; }
void set_float_mode(uint64_t /*mode*/) {}
void relax() {}
#endif

// Long enough to span the serial work between two jobs of a pass; short enough that a thread which
// shares its core gives it up before the other side has waited long.
constexpr std::chrono::microseconds kSpinTime{200};

// Memory that one thread prefetches, and that no other thread looks at. Its place is kept as a
// number, since it may have been freed, and a prefetch cannot fault.
struct alignas(kCacheLine) ReadAhead {
  uintptr_t next = 0;
  uintptr_t end = 0;

  // Asks for a few more lines. Returns false if none was left.
  bool step() {
    if (next >= end) return false;
    const uintptr_t stop = std::min<uintptr_t>(end, next + 16 * kCacheLine);
    for (; next < stop; next += kCacheLine) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);
    }
    return true;
  }
};

// Waits for a condition on atomics: by reading ahead at first, then by spinning, then asleep.
class Signal {
 public:
  template <typename Condition>
  void wait(ReadAhead& ahead, const Condition& holds) {
    while (!holds() && ahead.step()) continue;
    std::chrono::steady_clock::time_point deadline;
    for (int spins = 1; !holds(); ++spins) {
      relax();
      if (spins % 32 != 0) continue;
      const auto now = std::chrono::steady_clock::now();
      if (spins == 32) deadline = now + kSpinTime;
      if (now < deadline) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, holds);
      --sleepers_;
      return;
    }
  }

  // Call after the store that makes the condition hold.
  void notify() {
    if (sleepers_.load() == 0) return;
    {
      const std::lock_guard lock(mutex_);
    }
    wake_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<int> sleepers_{0};
};

// The tiles [first, end) that nobody has claimed, in one word so that a claim is a single step. A
// late worker can therefore only ever claim a tile of the job that is running now.
class alignas(kCacheLine) TileRange {
 public:
  void assign(int64_t first, int64_t end) { word_.store(first << 32 | end); }

  // The owner works upwards and others downwards, which keeps both streams contiguous.
  int64_t claim(bool from_front) {
    int64_t word = word_.load();
    for (;;) {
      const int64_t first = word >> 32;
      const int64_t end = word & 0xFFFFFFFF;
      if (first >= end) return -1;
      if (word_.compare_exchange_weak(word, from_front ? word + (1LL << 32) : word - 1)) {
        return from_front ? first : end - 1;
      }
    }
  }

 private:
  std::atomic<int64_t> word_{0};
};

}  // namespace

struct ThreadPool::Shared {
  explicit Shared(int threads) : ranges(threads), ahead(threads) {}

  ~Shared() {
    stopping = true;
    ++job_number;
    job_posted.notify();
    for (std::thread& worker : workers) worker.join();
  }

  void run_tile(int64_t tile, int thread) {
    if (failed.load(std::memory_order_relaxed)) return;
    try {
      (*task)(tile, thread);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }

  void take_tiles(int thread) {
    int64_t finished = 0;
    for (size_t step = 0; step < ranges.size(); ++step) {
      TileRange& range = ranges[(thread + step) % ranges.size()];
      for (int64_t tile = 0; (tile = range.claim(step == 0)) >= 0; ++finished) {
        run_tile(tile, thread);
      }
    }
    if (finished > 0 && unfinished.fetch_sub(finished) == finished) job_done.notify();
  }

  void work(int thread) {
    const FlushSubnormals flush;
    for (uint64_t seen = 0;;) {
      job_posted.wait(ahead[thread], [&] { return job_number.load() != seen; });
      seen = job_number.load();
      if (stopping) return;
      take_tiles(thread);
    }
  }

  std::vector<TileRange> ranges;
  std::vector<ReadAhead> ahead;
  std::vector<std::thread> workers;
  const FunctionRef<void(int64_t, int)>* task = nullptr;
  std::exception_ptr failure;
  std::atomic<bool> failed{false};
  std::atomic<bool> stopping{false};
  Signal job_posted;
  Signal job_done;
  alignas(kCacheLine) std::atomic<uint64_t> job_number{0};
  alignas(kCacheLine) std::atomic<int64_t> unfinished{0};
};

ThreadPool::ThreadPool(int threads) {
  if (threads < 1 || threads > kMaxThreads) {
    throw Error(ErrorCode::kInvalidArgument, "the number of threads must be from 1 to {}, not {}",
                kMaxThreads, threads);
  }
  shared_ = std::make_unique<Shared>(threads);
  const int priority = os::thread_priority();
  try {
    for (int thread = 1; thread < threads; ++thread) {
      shared_->workers.emplace_back([shared = shared_.get(), thread, threads, priority] {
        os::become_worker(priority, threads);
        shared->work(thread);
      });
    }
  } catch (const std::system_error& error) {
    throw Error(ErrorCode::kOutOfMemory, "cannot start {} threads: {}", threads, error.what());
  }
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const { return static_cast<int>(shared_->ranges.size()); }

void ThreadPool::run(int64_t tiles, FunctionRef<void(int64_t, int)> task) {
  const FlushSubnormals flush;
  const int threads = size();
  if (tiles <= 1 || threads == 1) {
    for (int64_t tile = 0; tile < tiles; ++tile) task(tile, 0);
    return;
  }
  MINNOW_ASSERT(tiles < (1LL << 31));
  Shared& shared = *shared_;
  shared.task = &task;
  shared.unfinished = tiles;
  for (int thread = 0; thread < threads; ++thread) {
    shared.ranges[thread].assign(first_tile(tiles, thread), first_tile(tiles, thread + 1));
  }
  ++shared.job_number;
  shared.job_posted.notify();
  shared.take_tiles(0);
  shared.job_done.wait(shared.ahead[0], [&] { return shared.unfinished.load() == 0; });
  if (shared.failed.exchange(false)) std::rethrow_exception(std::exchange(shared.failure, nullptr));
}

void ThreadPool::run_ranges(int64_t count, int64_t grain,
                            FunctionRef<void(int64_t, int64_t, int)> task) {
  grain = std::max<int64_t>(grain, 1);
  run(ceil_div(count, grain), [&](int64_t tile, int thread) {
    task(tile * grain, std::min(count, (tile + 1) * grain), thread);
  });
}

int64_t ThreadPool::first_tile(int64_t tiles, int thread) const {
  return ceil_div(tiles * thread, size());
}

void ThreadPool::read_ahead(int thread, std::span<const std::byte> bytes) {
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  shared_->ahead[thread] = {start, start + bytes.size()};
}

FlushSubnormals::FlushSubnormals() : saved_(float_mode()) {
  if ((saved_ & kFlushBits) != kFlushBits) set_float_mode(saved_ | kFlushBits);
}

FlushSubnormals::~FlushSubnormals() {
  if ((saved_ & kFlushBits) != kFlushBits) set_float_mode(saved_);
}

}  // namespace minnow
