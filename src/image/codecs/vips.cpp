#include "image/codecs/vips.h"

#include <dlfcn.h>

#include "base/error.h"
#include "base/per_process.h"

namespace minnow::image {
namespace {

Error vips_is_unusable(const char* reason) {
  return {ErrorCode::kUnsupported, "reading pictures needs libvips; install it ({})", reason};
}

std::mutex& started_vips() {
  struct Turns : std::mutex {};
  [[maybe_unused]] static const bool kStarted = [] {
    // Its warnings are about metadata that is not used, and would go to standard error.
    MINNOW_VIPS(g_log_set_handler)(
        "VIPS", G_LOG_LEVEL_WARNING, [](const char*, GLogLevelFlags, const char*, void*) {},
        nullptr);
    if (MINNOW_VIPS(vips_init)("minnow") != 0) throw vips_is_unusable("it does not start");
    // Its cache of operations would keep pixels, and pointers to files' bytes.
    MINNOW_VIPS(vips_cache_set_max)(0);
    return true;
  }();
  return per_process<Turns>();
}

}  // namespace

void* find_vips_function(const char* name) {
  // It is never unloaded, because GLib does not allow that.
  void* library = dlopen(MINNOW_LIBVIPS, RTLD_LAZY | RTLD_LOCAL);
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  if (function == nullptr) throw vips_is_unusable(dlerror());
  return function;
}

void VipsRelease::operator()(void* object) const { MINNOW_VIPS(g_object_unref)(object); }

VipsTurn::VipsTurn() : lock_(started_vips()) { MINNOW_VIPS(vips_error_clear)(); }

std::string VipsTurn::errors() { return MINNOW_VIPS(vips_error_buffer)(); }

}  // namespace minnow::image
