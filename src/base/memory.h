#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace minnow {

constexpr size_t kCacheLine = 64;

/// Memory aligned to a cache line. Failure to get it throws kOutOfMemory.
class AlignedBuffer {
 public:
  AlignedBuffer() = default;
  /// The contents are unspecified.
  explicit AlignedBuffer(size_t bytes);

  /// Grows to at least `bytes`, discarding the contents if it must grow.
  void ensure(size_t bytes);

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] size_t size() const { return data_ ? size_ : 0; }
  template <typename T>
  [[nodiscard]] T* as() const {
    return reinterpret_cast<T*>(data_.get());
  }

 private:
  struct Free {
    void operator()(std::byte* memory) const;
  };
  std::unique_ptr<std::byte, Free> data_;
  size_t size_ = 0;
};

/// Bytes that this process could take without swapping, within its control group's limit.
[[nodiscard]] int64_t available_memory();

/// The most bytes that this process has had resident, mapped files included.
[[nodiscard]] int64_t peak_resident_memory();

/// Call after freeing much: glibc keeps large aligned blocks, yet seldom finds one to reuse.
void return_freed_memory();

/// A hint that saves page faults on the first pass, and address translations on every pass.
void prefer_huge_pages(const std::byte* data, int64_t bytes);

[[nodiscard]] size_t page_size();

}  // namespace minnow
