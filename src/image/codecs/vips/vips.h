#pragma once

#include <vips/vips.h>

#include <memory>

// libvips, loaded at the first picture. It brings a hundred other libraries, and linking them would
// slow the start of every command, though most see no picture.

namespace minnow::image {

/// The type of `vips_jpegload_buffer` and its like.
using VipsLoader = int (*)(void* bytes, size_t size, VipsImage** out, ...);

/// The function called `name`, of libvips or GLib. Throws kUnsupported if it is absent.
[[nodiscard]] void* find_vips_function(const char* name);

/// Stands for a function of libvips or GLib: `MINNOW_VIPS(vips_error_clear)()`.
#define MINNOW_VIPS(function)                                                   \
  ([] {                                                                         \
    static const auto kFound =                                                  \
        reinterpret_cast<decltype(&(function))>(find_vips_function(#function)); \
    return kFound;                                                              \
  }())

struct VipsRelease {
  void operator()(void* object) const;
};

template <typename Object>
using VipsOwner = std::unique_ptr<Object, VipsRelease>;

/// Loads and starts libvips if need be, and empties its list of errors, of which the process has
/// one. False if it is not installed.
[[nodiscard]] bool begin_with_vips();

}  // namespace minnow::image
