#include "base/os/library.h"

#include <dlfcn.h>

namespace minnow::os {

void* load_library(const char* name) { return dlopen(name, RTLD_LAZY | RTLD_LOCAL); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

}  // namespace minnow::os
