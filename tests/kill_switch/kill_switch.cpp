// Preloaded into a process, it sends it SIGKILL at a chosen moment. Only calls that change files
// can decide what a kill leaves behind, so those are the moments, and a test can repeat them.
//
//   KILL_AT=N           Dies just before the Nth such call; in a write, halfway through it. A
//                       process that lives to its end prints their count to standard error.
//   KILL_NAMED_FILES=1  Acts as a system on which a file cannot be written without a name.
//   KILL_NO_LINKS=1     Acts as a sandbox that refuses to give such a file its name.

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

std::atomic<long> moments{0};

long setting(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? 0 : std::strtol(value, nullptr, 10);
}

template <typename Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

template <typename... Args>
int change(const char* name, Args... args) {
  if (++moments == setting("KILL_AT")) std::raise(SIGKILL);
  return real<int(Args...)>(name)(args...);
}

template <typename... Offset>
ssize_t put(const char* name, int descriptor, const void* bytes, size_t size, Offset... offset) {
  struct stat status{};
  const bool is_file = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  const bool dies = is_file && ++moments == setting("KILL_AT");
  const ssize_t written = real<ssize_t(int, const void*, size_t, Offset...)>(name)(
      descriptor, bytes, dies ? size / 2 : size, offset...);
  if (dies) std::raise(SIGKILL);
  return written;
}

[[gnu::destructor]] void print_moments() { std::fprintf(stderr, "moments: %ld\n", moments.load()); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

ssize_t write(int descriptor, const void* bytes, size_t size) {
  return put("write", descriptor, bytes, size);
}
ssize_t pwrite(int descriptor, const void* bytes, size_t size, off_t offset) {
  return put("pwrite", descriptor, bytes, size, offset);
}
int fsync(int descriptor) { return change("fsync", descriptor); }
int ftruncate(int descriptor, off_t size) noexcept { return change("ftruncate", descriptor, size); }
int mkdir(const char* path, mode_t mode) noexcept { return change("mkdir", path, mode); }
int symlink(const char* from, const char* to) noexcept { return change("symlink", from, to); }
int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) noexcept {
  if (setting("KILL_NO_LINKS") != 0) {
    errno = EACCES;
    return -1;
  }
  return change("linkat", from_folder, from, to_folder, to, flags);
}
int rename(const char* from, const char* to) noexcept { return change("rename", from, to); }
int remove(const char* path) noexcept { return change("remove", path); }
int unlink(const char* path) noexcept { return change("unlink", path); }
int unlinkat(int folder, const char* path, int flags) noexcept {
  return change("unlinkat", folder, path, flags);
}

int access(const char* path, int mode) noexcept {
  const bool hidden =
      setting("KILL_NAMED_FILES") != 0 && std::string_view(path).starts_with("/proc/self/fd/");
  return hidden ? -1 : real<int(const char*, int)>("access")(path, mode);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
