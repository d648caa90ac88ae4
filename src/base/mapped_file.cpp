#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "base/file_watch.h"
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

FileStamp stamp_from(const struct stat& status) {
  return {.inode = status.st_ino,
          .size = status.st_size,
          .modified = {status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
          .changed = {status.st_ctim.tv_sec, status.st_ctim.tv_nsec}};
}

}  // namespace

std::optional<FileStamp> FileStamp::of(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return stamp_from(status);
}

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
  file->stamp_ = stamp_from(status);
  if (status.st_size > 0) {
    const auto size = static_cast<size_t>(status.st_size);
    void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, file->descriptor_, 0);
    if (address == MAP_FAILED) throw file_error(path, "map");
    file->bytes_ = {static_cast<const std::byte*>(address), size};
  }
  if (FileWatch* watch = FileWatch::in_use()) {
    if (!file->bytes_.empty()) file->guard_.emplace(file->bytes_);
    watch->add(file);
  }
  return file;
}

MappedFile::~MappedFile() {
  guard_.reset();
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
  if (descriptor_ >= 0) close(descriptor_);
}

uint64_t MappedFile::identity() const {
  uint64_t hash = hash_number(stamp_.inode);
  for (const int64_t fact : {stamp_.size, stamp_.modified.first, stamp_.modified.second,
                             stamp_.changed.first, stamp_.changed.second}) {
    hash = hash_number(fact, hash);
  }
  return hash;
}

std::optional<FileStamp> MappedFile::stamp_now() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) return std::nullopt;
  return stamp_from(status);
}

uint64_t MappedFile::hash_samples(int64_t sample_bytes, uint64_t seed) const {
  const int64_t stride = std::max(size() / kSamples, sample_bytes);
  std::vector<std::byte> sample;
  uint64_t hash = seed;
  for (int64_t offset = 0; offset < size(); offset += stride) {
    sample.resize(std::min(sample_bytes, size() - offset));
    read(offset, sample);
    hash = hash_bytes(sample, hash);
  }
  return hash_number(size(), hash);
}

Error MappedFile::changed() const {
  return {ErrorCode::kBadModel,
          "{}: the file has changed since the model was loaded; load the model again",
          path_.string()};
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
