#pragma once

#include <cstddef>
#include <span>

// Each system also defines the figures and hints of base/memory.h, and measure_memory().

namespace minnow::os {

/// Null if there is no memory.
[[nodiscard]] std::byte* allocate_aligned(size_t bytes, size_t alignment);
void free_aligned(std::byte* memory);

/// Keeps the allocator from giving each thread a heap of its own.
void share_one_heap();

/// Ends a mapping that File::map() made.
void unmap(std::span<const std::byte> mapping);

/// Hints about whole pages of a mapping: read them ahead; stop counting them as resident.
void prefetch_pages(std::span<const std::byte> pages);
void release_pages(std::span<const std::byte> pages);

/// From now on, a read of a mapped page that its file has lost calls `mend` on the reading thread,
/// as a signal handler. If that returns true the read is tried again. Only the first call counts.
void catch_lost_pages(bool (*mend)(const void* address));

/// For `mend`: puts zeros in place of a whole mapping.
[[nodiscard]] bool replace_with_zeros(std::span<const std::byte> mapping);

}  // namespace minnow::os
