#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

// Files as the system has them. A call that fails leaves the cause in errno, for file_error().
// On every system, a file that is open or mapped can be renamed, replaced and deleted.

namespace minnow::os {

struct FileStatus {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  std::pair<int64_t, int64_t> modified;  // Seconds since 1970, and nanoseconds.
  std::pair<int64_t, int64_t> changed;
  bool is_regular = false;
};

/// Of what `path` leads to.
[[nodiscard]] std::optional<FileStatus> status_of(const std::filesystem::path& path);

/// An open file, or none.
class File {
 public:
  enum class Use : uint8_t {
    kRead,
    kMap,     // To read as well, but it does not wait for a named pipe's writer.
    kUpdate,  // To write. It is created if need be, and a symbolic link is not followed.
    kLock,    // It is created if need be.
  };

  File() = default;
  /// Takes over a descriptor or a handle, which is -1 for none.
  explicit File(intptr_t handle) : handle_(handle) {}
  File(const std::filesystem::path& path, Use use);
  File(File&& other) noexcept : handle_(std::exchange(other.handle_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  /// Leaves errno as it is.
  ~File();

  explicit operator bool() const { return handle_ != -1; }
  [[nodiscard]] intptr_t handle() const { return handle_; }
  [[nodiscard]] std::optional<FileStatus> status() const;

  /// Each returns the count of bytes, which may be fewer than asked for, or -1. Threads may use
  /// those with an offset at once.
  [[nodiscard]] int64_t read(std::span<std::byte> out) const;
  [[nodiscard]] int64_t read_at(int64_t offset, std::span<std::byte> out) const;
  [[nodiscard]] int64_t write(std::span<const std::byte> bytes) const;
  [[nodiscard]] int64_t write_at(int64_t offset, std::span<const std::byte> bytes) const;

  [[nodiscard]] bool make_empty() const;
  /// Waits until the disk has what was written.
  [[nodiscard]] bool flush() const;

  /// Takes a lock that lasts until the file is closed. False only if another holds it, so that a
  /// file system with no locks makes nobody wait for ever.
  [[nodiscard]] bool try_lock() const;

  /// The first `size` bytes, read-only, or null. The mapping outlives the file, until unmap().
  [[nodiscard]] const std::byte* map(size_t size) const;

 private:
  intptr_t handle_ = -1;
};

/// What holds the folder's lock, which leaves no file in it. Nothing if another holds that.
[[nodiscard]] std::optional<File> try_lock_folder(const std::filesystem::path& folder);

/// As those of std::filesystem, which on Windows refuse a file that is in use.
void rename(const std::filesystem::path& from, const std::filesystem::path& to,
            std::error_code& error);
void remove(const std::filesystem::path& path, std::error_code& error);
void remove_all(const std::filesystem::path& path, std::error_code& error);

[[nodiscard]] bool is_writable(const std::filesystem::path& path);

/// Whether it is a folder of this user's, and not a link to one.
[[nodiscard]] bool is_own_folder(const std::filesystem::path& path);

/// Lets nobody but its owner into the folder.
bool make_private(const std::filesystem::path& folder);

/// Whether the system takes each part of `path`, between its slashes, for no more than a name.
/// Windows gives other meanings to a backslash, a colon, a final dot and names such as NUL.
[[nodiscard]] bool has_plain_names(std::string_view path);

}  // namespace minnow::os
