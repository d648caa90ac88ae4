#include "base/os/posix/variant.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>

#include "base/environment.h"
#include "base/os/library.h"
#include "base/os/process.h"

namespace minnow::os {
namespace {

constinit std::atomic<bool> links_are_refused{false};

std::string path_in_proc(const File& file) {
  return fmt::format("/proc/self/fd/{}", file.handle());
}

}  // namespace

bool is_phone() {
  static const bool kIsAndroid =
      environment("ANDROID_ROOT") || access("/system/bin/linker64", F_OK) == 0;
  return kIsAndroid;
}

timespec time_modified(const struct stat& status) { return status.st_mtim; }

timespec time_changed(const struct stat& status) { return status.st_ctim; }

File open_unnamed(const std::filesystem::path& folder, mode_t mode) {
  if (is_phone() || links_are_refused) return {};  // Android lets no app make a link.
  File file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
  if (file && access(path_in_proc(file).c_str(), F_OK) != 0) return {};
  return file;
}

bool give_name(const File& unnamed, const std::filesystem::path& name) {
  const std::string source = path_in_proc(unnamed);
  if (linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) return true;
  if (errno == EACCES || errno == EPERM || errno == ENOSYS) links_are_refused = true;
  return false;
}

// Android kills an app that calls accept().
int accept_privately(int listener) { return accept4(listener, nullptr, nullptr, SOCK_CLOEXEC); }

std::span<const char* const> library_names(Library library) {
  static constexpr std::array kVulkan{"libvulkan.so.1", "libvulkan.so"};
  // Android has no loader of its own for OpenCL, and Mali and PowerVR name theirs differently.
  static constexpr std::array kOpenCl{"libOpenCL.so.1",
                                      "libOpenCL.so",
                                      "libGLES_mali.so",
                                      "libPVROCL.so",
                                      "/vendor/lib64/libOpenCL.so",
                                      "/vendor/lib64/egl/libGLES_mali.so"};
  static constexpr std::array kVips{"libvips.so.42"};
  if (library == Library::kVulkan) return kVulkan;
  if (library == Library::kOpenCl) return kOpenCl;
  return kVips;
}

}  // namespace minnow::os
