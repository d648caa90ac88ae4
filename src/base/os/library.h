#pragma once

#include <cstdint>
#include <span>

// Libraries that are loaded at run time.

namespace minnow::os {

enum class Library : uint8_t { kVulkan, kOpenCl, kVips };

/// The names and places that it may have on this system, the usual one first.
[[nodiscard]] std::span<const char* const> library_names(Library library);

/// Null if it cannot be loaded. It is never unloaded.
[[nodiscard]] void* load_library(const char* name);

/// By the first of its names that loads, or null.
[[nodiscard]] inline void* load_library(Library library) {
  for (const char* name : library_names(library)) {
    if (void* loaded = load_library(name)) return loaded;
  }
  return nullptr;
}

/// Null if it is absent.
[[nodiscard]] void* find_symbol(void* library, const char* name);

}  // namespace minnow::os
