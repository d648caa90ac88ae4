#include "base/os/posix/variant.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

#include "base/os/library.h"
#include "base/os/process.h"

namespace minnow::os {

bool is_phone() { return false; }

timespec time_modified(const struct stat& status) { return status.st_mtimespec; }

timespec time_changed(const struct stat& status) { return status.st_ctimespec; }

File open_unnamed(const std::filesystem::path& /*folder*/, mode_t /*mode*/) { return {}; }

bool give_name(const File& /*unnamed*/, const std::filesystem::path& /*name*/) {
  errno = ENOTSUP;
  return false;
}

int accept_privately(int listener) {
  const int socket = accept(listener, nullptr, nullptr);
  if (socket < 0) return socket;
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  const int on = 1;
  setsockopt(socket, SOL_SOCKET, SO_NOSIGPIPE, &on, sizeof on);
  return socket;
}

// The loader does not search Homebrew's folders. MoltenVK also works with no Vulkan loader.
std::span<const char* const> library_names(Library library) {
  static constexpr std::array kVulkan{"libvulkan.1.dylib",
                                      "/opt/homebrew/lib/libvulkan.1.dylib",
                                      "/usr/local/lib/libvulkan.1.dylib",
                                      "libMoltenVK.dylib",
                                      "/opt/homebrew/lib/libMoltenVK.dylib",
                                      "/usr/local/lib/libMoltenVK.dylib"};
  static constexpr std::array kOpenCl{"/System/Library/Frameworks/OpenCL.framework/OpenCL"};
  static constexpr std::array kVips{"libvips.42.dylib", "/opt/homebrew/lib/libvips.42.dylib",
                                    "/usr/local/lib/libvips.42.dylib"};
  if (library == Library::kVulkan) return kVulkan;
  if (library == Library::kOpenCl) return kOpenCl;
  return kVips;
}

}  // namespace minnow::os
