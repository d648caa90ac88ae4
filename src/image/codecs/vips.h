#pragma once

#include <vips/vips.h>

#include <memory>
#include <mutex>
#include <string>

// libvips, loaded at the first picture. It brings a hundred other libraries, and linking them would
// slow the start of every command, though most see no picture.

namespace minnow::image {

/// The type of `vips_jpegload_buffer` and its like.
using VipsLoader = int (*)(void* bytes, size_t size, VipsImage** out, ...);

/// The function called `name`, of libvips or GLib. Throws kUnsupported if libvips cannot be loaded.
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

/// The right to use libvips, which one thread has at a time. That bounds the memory that decoding
/// takes, and libvips has only one list of errors for the whole process.
class VipsTurn {
 public:
  /// Waits for the turn, and empties the list of errors.
  VipsTurn();

  /// What has gone wrong in this turn, one message to a line, each after its source and a colon.
  [[nodiscard]] static std::string errors();

 private:
  std::unique_lock<std::mutex> lock_;
};

}  // namespace minnow::image
