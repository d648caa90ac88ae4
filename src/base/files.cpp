#include "base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/utf8.h"

namespace minnow {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : fs::path(".");
}

bool is_name_of(const fs::path& name, int descriptor) {
  struct stat named{};
  struct stat opened{};
  return lstat(name.c_str(), &named) == 0 && fstat(descriptor, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

// A writer locks its temporary file, so one that can be locked was left by a killed process.
void remove_if_abandoned(const fs::path& name) {
  const int descriptor = open(name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return;
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_name_of(name, descriptor)) {
    unlink(name.c_str());
  }
  close(descriptor);
}

// Offers `take` temporary names beside `path` for as long as it fails with EEXIST. Every process
// tries the same ones, so what a killed one leaves goes with the folder's next write.
template <typename Take>
fs::path claim_temporary_name(const fs::path& path, const Take& take) {
  for (int number = 0;; ++number) {
    fs::path name = folder_of(path) / fmt::format(".minnow-{}.tmp", number);
    remove_if_abandoned(name);
    if (take(name)) return name;
    if (errno != EEXIST) throw file_error(path, "write");
  }
}

// Returns -1 with the cause in errno.
int create_locked(const fs::path& name, mode_t mode) {
  const int descriptor = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor < 0) return -1;
  // Until it is locked, another writer may take it for abandoned.
  const bool contested = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!contested && is_name_of(name, descriptor)) return descriptor;
  close(descriptor);
  errno = EEXIST;
  return -1;
}

std::string descriptor_path(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

// A file with no name leaves nothing behind when the process is killed. Returns -1 where the system
// has no such files, or could not name one later.
int open_unnamed([[maybe_unused]] const fs::path& folder, [[maybe_unused]] mode_t mode) {
#ifdef O_TMPFILE
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  if (descriptor < 0 || access(descriptor_path(descriptor).c_str(), F_OK) == 0) return descriptor;
  close(descriptor);
#endif
  return -1;
}

// `offset` is -1 to write at the descriptor's own position.
void write_all(int descriptor, int64_t offset, std::span<const std::byte> bytes,
               const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = offset < 0 ? write(descriptor, bytes.data(), bytes.size())
                                     : pwrite(descriptor, bytes.data(), bytes.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw file_error(path, "write");
    bytes = bytes.subspan(count);
    if (offset >= 0) offset += count;
  }
}

}  // namespace

Error file_error(const fs::path& path, std::string_view action) {
  const int cause = errno;
  return {cause == ENOENT ? ErrorCode::kNotFound : ErrorCode::kIo, "{}: cannot {}: {}",
          path.string(), action, std::generic_category().message(cause)};
}

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::string read_file(const fs::path& path, int64_t limit) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             &std::fclose);
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) throw file_error(path, "open");
  const auto too_large = [&] {
    return Error(ErrorCode::kInvalidArgument, "{}: the file is over the limit of {} bytes",
                 path.string(), limit);
  };
  if (S_ISREG(status.st_mode) && status.st_size > limit) throw too_large();
  std::string contents;
  if (S_ISREG(status.st_mode)) contents.reserve(status.st_size);
  std::array<char, 1 << 16> chunk{};
  while (const size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    contents.append(chunk.data(), count);
    if (std::ssize(contents) > limit) throw too_large();
  }
  if (std::ferror(file.get()) != 0) throw file_error(path, "read");
  return contents;
}

std::string read_text_file(const fs::path& path, int64_t limit, std::string_view encoding) {
  std::string bytes = read_file(path, limit);
  try {
    return decode_text(std::move(bytes), encoding);
  } catch (const Error& error) {
    throw error.within(path.string());
  }
}

AtomicFile::AtomicFile(const fs::path& path, FileAccess access) : path_(path) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  direct_ = exists && !S_ISREG(old.st_mode);
  if (direct_) {
    descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // Write through a symbolic link rather than replacing it.
    std::error_code error;
    if (exists && fs::is_symlink(path, error)) path_ = fs::canonical(path, error);
    const mode_t allowed = access == FileAccess::kOwnerOnly ? 0700 : 0777;
    const mode_t mode = (exists ? old.st_mode : 0666) & allowed;
    descriptor_ = open_unnamed(folder_of(path_), mode);
    if (descriptor_ < 0) {
      temporary_ = claim_temporary_name(path_, [&](const fs::path& name) {
        return (descriptor_ = create_locked(name, mode)) >= 0;
      });
    }
    if (exists) fchmod(descriptor_, mode);  // The umask may have taken some of it.
  }
  if (descriptor_ < 0) throw file_error(path, "write");
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
  if (descriptor_ >= 0) close(descriptor_);
}

void AtomicFile::append(std::span<const std::byte> bytes) {
  write_all(descriptor_, -1, bytes, path_);
  size_ += std::ssize(bytes);
}

void AtomicFile::write_at(int64_t offset, std::span<const std::byte> bytes) const {
  write_all(descriptor_, offset, bytes, path_);
}

void AtomicFile::commit() {
  if (direct_) return;
  if (fsync(descriptor_) != 0) throw file_error(path_, "write");
  if (temporary_.empty()) {
    flock(descriptor_, LOCK_EX | LOCK_NB);
    temporary_ = claim_temporary_name(path_, [&](const fs::path& name) {
      return linkat(AT_FDCWD, descriptor_path(descriptor_).c_str(), AT_FDCWD, name.c_str(),
                    AT_SYMLINK_FOLLOW) == 0;
    });
  }
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) throw file_error(path_, "write");
  temporary_.clear();
}

void write_file(const fs::path& path, std::string_view contents, FileAccess access) {
  AtomicFile file(path, access);
  file.append(contents);
  file.commit();
}

void make_folders(const fs::path& path, FileAccess access) {
  std::error_code error;
  if (fs::create_directories(path, error) && access == FileAccess::kOwnerOnly) {
    std::error_code ignored;  // A file system with no modes, such as FAT, has no privacy to give.
    fs::permissions(path, fs::perms::owner_all, ignored);
  }
  if (error) {
    throw Error(ErrorCode::kIo, "{}: cannot create the folder: {}", path.string(), error.message());
  }
}

FileLock::FileLock(const fs::path& path)
    : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throw file_error(path, "create the lock");
}

FileLock::~FileLock() { close(descriptor_); }

bool FileLock::try_lock() const {
  // A file system with no locks must not make its caller wait for ever.
  return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || (errno != EWOULDBLOCK && errno != EINTR);
}

}  // namespace minnow
