#include "image/codecs/vips/vips.h"

#include "base/error.h"
#include "base/os/library.h"

namespace minnow::image {
namespace {

void* vips_library() {
  static void* const kLibrary = os::load_library(os::Library::kVips);
  return kLibrary;
}

Error vips_is_unusable(std::string_view reason) {
  return {ErrorCode::kUnsupported, "libvips is installed but {}; install version 8.14 or later",
          reason};
}

}  // namespace

void* find_vips_function(const char* name) {
  if (void* function = os::find_symbol(vips_library(), name)) return function;
  throw vips_is_unusable(fmt::format("has no {}", name));
}

void VipsRelease::operator()(void* object) const { MINNOW_VIPS(g_object_unref)(object); }

bool begin_with_vips() {
  if (vips_library() == nullptr) return false;
  [[maybe_unused]] static const bool kStarted = [] {
    // Its warnings are about metadata that is not used, and would go to standard error.
    MINNOW_VIPS(g_log_set_handler)(
        "VIPS", G_LOG_LEVEL_WARNING, [](const char*, GLogLevelFlags, const char*, void*) {},
        nullptr);
    if (MINNOW_VIPS(vips_init)("minnow") != 0) throw vips_is_unusable("does not start");
    // Its cache of operations would keep pixels, and pointers to files' bytes.
    MINNOW_VIPS(vips_cache_set_max)(0);
    return true;
  }();
  MINNOW_VIPS(vips_error_clear)();
  return true;
}

}  // namespace minnow::image
