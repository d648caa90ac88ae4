#include "base/mapped_file.h"

#include <algorithm>
#include <vector>

#include "base/file_watch.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/os/memory.h"

namespace minnow {
namespace {

/// `part`, from the start of its first page.
std::span<const std::byte> pages_of(std::span<const std::byte> part) {
  const size_t lead = reinterpret_cast<uintptr_t>(part.data()) % page_size();
  return {part.data() - lead, part.size() + lead};
}

std::optional<FileStamp> stamp_from(const std::optional<os::FileStatus>& status) {
  if (!status) return std::nullopt;
  return FileStamp{status->inode, status->size, status->modified, status->changed};
}

}  // namespace

std::optional<FileStamp> FileStamp::of(const std::filesystem::path& path) {
  return stamp_from(os::status_of(path));
}

std::shared_ptr<const MappedFile> MappedFile::open(const std::filesystem::path& path) {
  std::shared_ptr<MappedFile> file(new MappedFile);
  file->path_ = path;
  file->file_ = os::File(path, os::File::Use::kMap);
  const std::optional<os::FileStatus> status = file->file_ ? file->file_.status() : std::nullopt;
  if (!status) throw file_error(path, "open");
  if (!status->is_regular) throw Error(ErrorCode::kIo, "{}: not a file", path.string());
  file->stamp_ = *stamp_from(status);
  if (const auto size = static_cast<size_t>(status->size); size > 0) {
    const std::byte* address = file->file_.map(size);
    if (address == nullptr) throw file_error(path, "map");
    file->bytes_ = {address, size};
  }
  if (FileWatch* watch = FileWatch::in_use()) {
    if (!file->bytes_.empty()) file->guard_.emplace(file->bytes_);
    watch->add(file);
  }
  return file;
}

MappedFile::~MappedFile() {
  guard_.reset();
  if (!bytes_.empty()) os::unmap(bytes_);
}

uint64_t MappedFile::identity() const {
  uint64_t hash = hash_number(stamp_.inode);
  for (const int64_t fact : {stamp_.size, stamp_.modified.first, stamp_.modified.second,
                             stamp_.changed.first, stamp_.changed.second}) {
    hash = hash_number(fact, hash);
  }
  return hash;
}

std::optional<FileStamp> MappedFile::stamp_now() const { return stamp_from(file_.status()); }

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
    const int64_t count = file_.read_at(offset, out);
    if (count < 0) throw file_error(path_, "read");
    if (count == 0) throw Error(ErrorCode::kIo, "{}: the file shrank while in use", path_.string());
    out = out.subspan(count);
    offset += count;
  }
}

void MappedFile::prefetch(std::span<const std::byte> part) const {
  if (!part.empty()) os::prefetch_pages(pages_of(part));
}

void MappedFile::release(std::span<const std::byte> part) const {
  if (!part.empty()) os::release_pages(pages_of(part));
}

}  // namespace minnow
