#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/function_ref.h"

namespace minnow {

/// Runs the tiles of one job at a time on the calling thread and `threads - 1` workers.
///
/// Each thread starts on its own contiguous range of tiles and then takes from the others'. A job
/// ends when its tiles are done, not when every worker has turned up, so a worker that has lost its
/// core to another program delays only a tile that it has already begun. Idle workers spin briefly
/// and then sleep.
class ThreadPool {
 public:
  static constexpr int kMaxThreads = 512;

  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  [[nodiscard]] int size() const;

  /// Calls `task(tile, thread)` once for each tile in [0, tiles), with `thread` in [0, size()) and
  /// unique among concurrent calls. Tiles run with subnormal floats flushed to zero on every
  /// thread. If one throws, the rest are skipped and the exception is rethrown here. It allocates
  /// nothing. One caller at a time, and not from inside a task.
  void run(int64_t tiles, FunctionRef<void(int64_t tile, int thread)> task);

  /// Splits [0, count) into runs of `grain`, and calls `task(begin, end, thread)` for each.
  void run_ranges(int64_t count, int64_t grain,
                  FunctionRef<void(int64_t begin, int64_t end, int thread)> task);

  /// The tile on which `thread` starts in a job of `tiles`; `tiles` if it has none.
  [[nodiscard]] int64_t first_tile(int64_t tiles, int thread) const;

  /// A task calls this, with its own `thread`, to name memory that a later job will read. The
  /// thread draws it into its cache when it next waits. The memory may be freed at any time.
  void read_ahead(int thread, std::span<const std::byte> bytes);

 private:
  struct Shared;
  std::unique_ptr<Shared> shared_;
};

/// While it lives, this thread treats subnormal floats as zero. They are slow on many CPUs, and
/// results are the same on every thread only if every thread is in the same mode.
class FlushSubnormals {
 public:
  FlushSubnormals();
  ~FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  uint64_t saved_;
};

}  // namespace minnow
