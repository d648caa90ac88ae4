#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

namespace minnow {

/// A whole regular file, mapped read-only.
class MappedFile {
 public:
  /// Throws kNotFound or kIo, naming the file.
  [[nodiscard]] static std::shared_ptr<const MappedFile> open(const std::filesystem::path& path);

  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(bytes_.size()); }

  /// Changes whenever the file is written to or replaced. It reads none of the contents.
  [[nodiscard]] uint64_t identity() const { return identity_; }

  /// Copies bytes without making the mapping's pages resident.
  void read(int64_t offset, std::span<std::byte> out) const;

  /// Hints about `part`, which lies in bytes(): read it ahead; stop counting it as resident.
  void prefetch(std::span<const std::byte> part) const;
  void release(std::span<const std::byte> part) const;

 private:
  MappedFile() = default;

  std::filesystem::path path_;
  int descriptor_ = -1;
  std::span<const std::byte> bytes_;
  uint64_t identity_ = 0;
};

}  // namespace minnow
