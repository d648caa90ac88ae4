#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/memory.h"

namespace minnow {
namespace {

void advise(std::span<const std::byte> part, int advice) {
  if (part.empty()) return;
  const size_t lead = reinterpret_cast<uintptr_t>(part.data()) % page_size();
  madvise(const_cast<std::byte*>(part.data() - lead), part.size() + lead, advice);
}

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::filesystem::path& path) {
  std::shared_ptr<MappedFile> file(new MappedFile);
  file->path_ = path;
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  file->descriptor_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  if (file->descriptor_ < 0 || fstat(file->descriptor_, &status) != 0) {
    throw file_error(path, "open");
  }
  if (!S_ISREG(status.st_mode)) throw Error(ErrorCode::kIo, "{}: not a file", path.string());
  for (const int64_t fact :
       {static_cast<int64_t>(status.st_ino), static_cast<int64_t>(status.st_size),
        static_cast<int64_t>(status.st_mtim.tv_sec), static_cast<int64_t>(status.st_mtim.tv_nsec),
        static_cast<int64_t>(status.st_ctim.tv_sec),
        static_cast<int64_t>(status.st_ctim.tv_nsec)}) {
    file->identity_ = hash_number(fact, file->identity_);
  }
  if (status.st_size > 0) {
    const auto size = static_cast<size_t>(status.st_size);
    void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, file->descriptor_, 0);
    if (address == MAP_FAILED) throw file_error(path, "map");
    file->bytes_ = {static_cast<const std::byte*>(address), size};
  }
  return file;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
  if (descriptor_ >= 0) close(descriptor_);
}

void MappedFile::read(int64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw file_error(path_, "read");
    if (count == 0) throw Error(ErrorCode::kIo, "{}: the file shrank while in use", path_.string());
    out = out.subspan(count);
    offset += count;
  }
}

void MappedFile::prefetch(std::span<const std::byte> part) const { advise(part, MADV_WILLNEED); }

void MappedFile::release(std::span<const std::byte> part) const { advise(part, MADV_DONTNEED); }

}  // namespace minnow
