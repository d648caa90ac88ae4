#include "base/os/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/os/posix/variant.h"

namespace minnow::os {
namespace {

namespace fs = std::filesystem;

// macOS refuses a transfer of 2 GiB, where Linux would shorten it.
size_t transfer_size(size_t wanted) { return std::min<size_t>(wanted, size_t{1} << 30); }

template <typename Call>
int64_t uninterrupted(const Call& call) {
  for (;;) {
    if (const ssize_t count = call(); count >= 0 || errno != EINTR) return count;
  }
}

int flags_for(File::Use use) {
  switch (use) {
    case File::Use::kRead: return O_RDONLY;
    case File::Use::kMap: return O_RDONLY | O_NONBLOCK;
    case File::Use::kUpdate: return O_WRONLY | O_CREAT | O_NOFOLLOW;
    case File::Use::kLock: break;
  }
  return O_RDWR | O_CREAT;
}

FileStatus status_from(const struct stat& status) {
  return {.device = static_cast<uint64_t>(status.st_dev),
          .inode = status.st_ino,
          .size = status.st_size,
          .modified = {time_modified(status).tv_sec, time_modified(status).tv_nsec},
          .changed = {time_changed(status).tv_sec, time_changed(status).tv_nsec},
          .is_regular = S_ISREG(status.st_mode)};
}

}  // namespace

std::optional<FileStatus> status_of(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return status_from(status);
}

File::File(const fs::path& path, Use use)
    : handle_(open(path.c_str(), flags_for(use) | O_CLOEXEC, 0666)) {}

File::~File() {
  const int cause = errno;
  if (*this) close(descriptor_of(*this));
  errno = cause;
}

std::optional<FileStatus> File::status() const {
  struct stat status{};
  if (fstat(descriptor_of(*this), &status) != 0) return std::nullopt;
  return status_from(status);
}

// A wait for a pipe is not taken up again, so that Ctrl-C ends it.
int64_t File::read(std::span<std::byte> out) const {
  return ::read(descriptor_of(*this), out.data(), transfer_size(out.size()));
}

int64_t File::read_at(int64_t offset, std::span<std::byte> out) const {
  return uninterrupted(
      [&] { return pread(descriptor_of(*this), out.data(), transfer_size(out.size()), offset); });
}

int64_t File::write(std::span<const std::byte> bytes) const {
  return uninterrupted(
      [&] { return ::write(descriptor_of(*this), bytes.data(), transfer_size(bytes.size())); });
}

int64_t File::write_at(int64_t offset, std::span<const std::byte> bytes) const {
  return uninterrupted([&] {
    return pwrite(descriptor_of(*this), bytes.data(), transfer_size(bytes.size()), offset);
  });
}

bool File::make_empty() const { return ftruncate(descriptor_of(*this), 0) == 0; }

bool File::flush() const { return fsync(descriptor_of(*this)) == 0; }

bool File::try_lock() const {
  return flock(descriptor_of(*this), LOCK_EX | LOCK_NB) == 0 ||
         (errno != EWOULDBLOCK && errno != EINTR);
}

const std::byte* File::map(size_t size) const {
  void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor_of(*this), 0);
  return address == MAP_FAILED ? nullptr : static_cast<const std::byte*>(address);
}

std::optional<File> try_lock_folder(const fs::path& folder) {
  File opened(folder, File::Use::kRead);
  if (!opened.try_lock()) return std::nullopt;
  return opened;
}

void rename(const fs::path& from, const fs::path& to, std::error_code& error) {
  fs::rename(from, to, error);
}

void remove(const fs::path& path, std::error_code& error) { fs::remove(path, error); }

void remove_all(const fs::path& path, std::error_code& error) { fs::remove_all(path, error); }

bool is_writable(const fs::path& path) { return access(path.c_str(), W_OK) == 0; }

bool is_own_folder(const fs::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

bool make_private(const fs::path& folder) {
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0) return false;
  return (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 || chmod(folder.c_str(), S_IRWXU) == 0;
}

bool has_plain_names(std::string_view /*path*/) { return true; }

}  // namespace minnow::os
