#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/lost_pages.h"
#include "base/os/file.h"

namespace minnow {

/// What the file system says of a file. Writing to it or replacing it gives another.
struct FileStamp {
  /// None if there is no such file.
  [[nodiscard]] static std::optional<FileStamp> of(const std::filesystem::path& path);

  uint64_t inode = 0;
  int64_t size = 0;
  std::pair<int64_t, int64_t> modified;  // Seconds and nanoseconds. Programs can set this time,
  std::pair<int64_t, int64_t> changed;   // but not this, which a new mode or name moves too.

  bool operator==(const FileStamp&) const = default;
};

/// A whole regular file, mapped read-only. If it is cut short, reading bytes() ends the process,
/// unless it was opened under a FileWatch.
class MappedFile {
 public:
  static constexpr int64_t kSamples = 64;

  /// Throws kNotFound or kIo, naming the file.
  [[nodiscard]] static std::shared_ptr<const MappedFile> open(const std::filesystem::path& path);

  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(bytes_.size()); }

  /// Changes whenever the file is written to or replaced. It reads none of the contents.
  [[nodiscard]] uint64_t identity() const;

  /// As it was when it was opened; and as it is, whatever its path leads to by now.
  [[nodiscard]] const FileStamp& stamp() const { return stamp_; }
  [[nodiscard]] std::optional<FileStamp> stamp_now() const;

  /// Hashes the size and about kSamples evenly spaced pieces, which cover a small file whole. Files
  /// store the result, so it must never change.
  [[nodiscard]] uint64_t hash_samples(int64_t sample_bytes, uint64_t seed = 0) const;

  /// Whether bytes() has turned to zeros, because a part that was read could not be had.
  [[nodiscard]] bool has_lost_pages() const { return guard_ && guard_->tripped(); }
  /// What to throw once it is known to have changed.
  [[nodiscard]] Error changed() const;

  /// Copies bytes without making the mapping's pages resident.
  void read(int64_t offset, std::span<std::byte> out) const;

  /// Hints about `part`, which lies in bytes(): read it ahead; stop counting it as resident.
  void prefetch(std::span<const std::byte> part) const;
  void release(std::span<const std::byte> part) const;

 private:
  MappedFile() = default;

  std::filesystem::path path_;
  os::File file_;
  std::span<const std::byte> bytes_;
  FileStamp stamp_;
  std::optional<LostPageGuard> guard_;
};

}  // namespace minnow
