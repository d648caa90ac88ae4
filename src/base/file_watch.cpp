#include "base/file_watch.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace minnow {
namespace {

constexpr int64_t kWatchSampleBytes = 64 << 10;
// A write sets a file's times as it begins, and its bytes may arrive this much later.
constexpr std::chrono::seconds kWriteTime(1);

thread_local FileWatch* watch_in_use = nullptr;

class InUse {
 public:
  explicit InUse(FileWatch* watch) : outer_(std::exchange(watch_in_use, watch)) {}
  ~InUse() { watch_in_use = outer_; }
  InUse(const InUse&) = delete;
  InUse& operator=(const InUse&) = delete;

 private:
  FileWatch* outer_;
};

std::optional<uint64_t> samples_of(const MappedFile& file) {
  try {
    return file.hash_samples(kWatchSampleBytes);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<uint64_t> samples_at(const std::filesystem::path& path) {
  const InUse none(nullptr);
  try {
    return samples_of(*MappedFile::open(path));
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

FileWatch* FileWatch::in_use() { return watch_in_use; }

void FileWatch::run(FunctionRef<void()> work) {
  check();
  try {
    const InUse scope(this);
    work();
  } catch (...) {
    check();
    throw;
  }
  check();
}

void FileWatch::add(const std::shared_ptr<const MappedFile>& file) {
  const std::scoped_lock lock(mutex_);
  // A weight file is often opened more than once.
  const auto same = std::ranges::find(files_, std::optional(file->stamp()), &Watched::stamp);
  const std::optional<uint64_t> samples =
      same != files_.end() && same->samples ? same->samples : samples_of(*file);
  std::erase_if(files_, [](const Watched& old) { return old.is_mapped && old.mapping.expired(); });
  const auto contradicts = [&](const Watched& noted) {
    return !noted.is_mapped && noted.path == file->path() && noted.samples &&
           noted.samples != samples;
  };
  if (std::ranges::any_of(files_, contradicts)) throw file->changed();
  files_.push_back({.path = file->path(),
                    .stamp = file->stamp(),
                    .samples = samples,
                    .is_mapped = true,
                    .mapping = file,
                    .compared = file->stamp()});
}

void FileWatch::note(const std::filesystem::path& path) {
  Watched noted{.path = path, .stamp = FileStamp::of(path), .samples = samples_at(path)};
  const std::scoped_lock lock(mutex_);
  files_.push_back(std::move(noted));
}

bool FileWatch::mapping_is_intact(Watched& file) {
  const std::shared_ptr<const MappedFile> mapping = file.mapping.lock();
  if (!mapping) return true;
  if (mapping->has_lost_pages()) return false;
  const std::optional<FileStamp> stamp = mapping->stamp_now();
  if (stamp == file.compared && !file.doubted_until) return true;
  if (!stamp || stamp->size != mapping->size()) return false;
  const auto now = std::chrono::steady_clock::now();
  if (!file.samples || samples_of(*mapping) != file.samples) return false;
  if (std::exchange(file.compared, *stamp) != *stamp) file.doubted_until = now + kWriteTime;
  if (file.doubted_until < now) file.doubted_until.reset();
  return true;
}

void FileWatch::check() {
  const std::scoped_lock lock(mutex_);
  for (Watched& file : files_) {
    if (mapping_is_intact(file)) continue;
    if (const auto mapping = file.mapping.lock()) throw mapping->changed();
  }
}

bool FileWatch::path_is_current(Watched& file) {
  if (file.is_mapped && file.mapping.expired()) return true;
  const std::optional<FileStamp> stamp = FileStamp::of(file.path);
  if (!stamp || stamp == file.stamp) return true;
  if (!file.stamp) return false;
  // The samples can miss a small edit of a large file, and loading it again is always safe.
  const bool sampled_whole = stamp->size <= MappedFile::kSamples * kWatchSampleBytes;
  if (!sampled_whole && stamp->modified != file.stamp->modified) return false;
  if (samples_at(file.path) != file.samples) return false;
  file.stamp = stamp;
  return true;
}

std::vector<std::filesystem::path> FileWatch::paths() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::filesystem::path> all;
  for (const Watched& file : files_) {
    if (std::ranges::find(all, file.path) == all.end()) all.push_back(file.path);
  }
  return all;
}

bool FileWatch::is_current() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(
      files_, [](Watched& file) { return mapping_is_intact(file) && path_is_current(file); });
}

}  // namespace minnow
