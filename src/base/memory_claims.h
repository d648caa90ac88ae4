#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

// Linux grants any allocation, and kills the process later if the pages do not fit. So whatever
// grows asks here first. The books cover the whole process, and any thread may use them.

namespace minnow {

/// In bytes, within the machine's memory, the control groups' limits and the resource limits.
struct MemoryUse {
  int64_t free = 0;
  int64_t free_with_swap = 0;
  int64_t own = 0;     // What this process has allocated and written to.
  int64_t mapped = 0;  // The resident parts of its files, which `free` includes.
};

[[nodiscard]] MemoryUse measure_memory();

/// While it lives, it offers memory that is kept only to save time, such as cached prefixes.
class Expendable {
 public:
  /// `drop_one` frees the least valuable part, or returns false if there is none. It is called on
  /// any thread, and must use nothing in this file, and so no AlignedBuffer.
  explicit Expendable(std::function<bool()> drop_one);
  ~Expendable();
  Expendable(const Expendable&) = delete;
  Expendable& operator=(const Expendable&) = delete;

  /// Frees one part of any of them. False means that nothing is left.
  static bool drop_any();

 private:
  std::function<bool()> drop_one_;
};

/// Drops expendable memory until `bytes` are free without swapping. False means that they are not.
[[nodiscard]] bool make_memory_free(int64_t bytes);

/// Call before allocating much that will be written to at once. It drops expendable memory as
/// needed, and throws kOutOfMemory, saying that `what` does not fit, if that is not enough.
void require_memory(int64_t bytes, std::string_view what);

/// Memory that has been promised to one piece of work and is not resident yet. Claims leave room
/// for each other, for the mapped weights, and for the many small things that claim nothing.
class MemoryClaim {
 public:
  /// The work reads `mapped_bytes` of mapped files, which may not be resident yet.
  explicit MemoryClaim(int64_t mapped_bytes = 0) : mapped_bytes_(mapped_bytes) {}
  ~MemoryClaim() { release(); }
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;

  /// Makes `bytes` the claim, dropping expendable memory as needed. False leaves it as it was.
  [[nodiscard]] bool take(int64_t bytes);
  /// The same, but only if many times as much is free, and it drops nothing.
  [[nodiscard]] bool take_if_plentiful(int64_t bytes);
  /// Call as the memory is written to, or it would be counted twice. It allocates nothing.
  void reduce_to(int64_t bytes);
  /// Call once the work has freed its memory.
  void release();

  /// The most that could be taken now.
  [[nodiscard]] int64_t spare() const;
  /// No more could be taken even if the process freed all that it has.
  [[nodiscard]] int64_t ceiling() const;
  /// Whether other work holds memory that it will give back when it ends.
  [[nodiscard]] bool has_rivals() const;

 private:
  [[nodiscard]] int64_t set_aside(const MemoryUse& use) const;
  void set(int64_t bytes);

  int64_t mapped_bytes_;
  int64_t bytes_ = 0;
  bool held_ = false;
};

}  // namespace minnow
