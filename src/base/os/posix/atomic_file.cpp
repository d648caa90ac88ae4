#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <tuple>
#include <vector>

#include "base/files.h"
#include "base/os/posix/variant.h"
#include "base/os/temporary_names.h"

namespace minnow {
namespace {

namespace fs = std::filesystem;

bool is_name_of(const fs::path& name, const os::File& file) {
  struct stat named{};
  struct stat opened{};
  return lstat(name.c_str(), &named) == 0 && fstat(descriptor_of(file), &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

// A writer locks its temporary file, so one that can be locked was left by a killed process.
void remove_if_abandoned(const fs::path& name) {
  const os::File file(open(name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (file && flock(descriptor_of(file), LOCK_EX | LOCK_NB) == 0 && is_name_of(name, file)) {
    unlink(name.c_str());
  }
}

// Offers `take` temporary names beside `path` for as long as it fails with EEXIST. The result is
// empty if it fails otherwise.
template <typename Take>
fs::path claim_temporary_name(const fs::path& path, const Take& take) {
  for (int number = 0;; ++number) {
    fs::path name = os::temporary_name(path, number);
    remove_if_abandoned(name);
    if (take(name)) return name;
    if (errno != EEXIST) return {};
  }
}

// Returns the file's name.
fs::path create_locked_beside(const fs::path& path, mode_t mode, os::File& file) {
  fs::path name = claim_temporary_name(path, [&](const fs::path& offered) {
    file = os::File(open(offered.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file) return false;
    // Until it is locked, another writer may take it for abandoned.
    if (file.try_lock() && is_name_of(offered, file)) return true;
    errno = EEXIST;
    return false;
  });
  if (name.empty()) throw file_error(path, "write");
  return name;
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path, FileAccess access) : path_(path) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  direct_ = exists && !S_ISREG(old.st_mode);
  if (direct_) {
    file_ = os::File(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!file_) throw file_error(path, "write");
    return;
  }
  // Write through a symbolic link rather than replacing it.
  std::error_code error;
  if (exists && fs::is_symlink(path, error)) path_ = fs::canonical(path, error);
  const mode_t allowed = access == FileAccess::kOwnerOnly ? 0700 : 0777;
  const mode_t mode = (exists ? old.st_mode : 0666) & allowed;
  file_ = os::open_unnamed(os::folder_of(path_), mode);
  if (!file_) temporary_ = create_locked_beside(path_, mode, file_);
  if (exists) fchmod(descriptor_of(file_), mode);  // The umask may have taken some of it.
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::commit() {
  if (direct_) return;
  if (!file_.flush()) throw file_error(path_, "write");
  if (temporary_.empty()) {
    std::ignore = file_.try_lock();
    temporary_ =
        claim_temporary_name(path_, [&](const fs::path& name) { return give_name(file_, name); });
  }
  if (temporary_.empty()) {  // A sandbox forbids links, so the contents move to a named file.
    const os::File unnamed = std::move(file_);
    struct stat status{};
    if (fstat(descriptor_of(unnamed), &status) != 0) throw file_error(path_, "write");
    temporary_ = create_locked_beside(path_, status.st_mode & 0777, file_);
    fchmod(descriptor_of(file_), status.st_mode & 0777);
    std::vector<std::byte> chunk(1 << 20);
    for (int64_t offset = 0; offset < status.st_size;) {
      const int64_t count = unnamed.read_at(offset, chunk);
      if (count <= 0) throw file_error(path_, "write");
      write_at(offset, std::span(chunk).first(count));
      offset += count;
    }
    if (!file_.flush()) throw file_error(path_, "write");
  }
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) throw file_error(path_, "write");
  temporary_.clear();
}

}  // namespace minnow
