#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/os/file.h"

namespace minnow {

/// "`path`: cannot `action`: " and the reason in errno.
[[nodiscard]] Error file_error(const std::filesystem::path& path, std::string_view action);

/// Whether anything has this name, even a symbolic link that leads nowhere.
[[nodiscard]] bool is_present(const std::filesystem::path& path);

/// All the bytes of a file or a pipe. More than `limit` is refused without being read.
[[nodiscard]] std::string read_file(const std::filesystem::path& path, int64_t limit = 1LL << 30);

/// A text file as UTF-8 (see decode_text). Line ends are kept.
[[nodiscard]] std::string read_text_file(const std::filesystem::path& path,
                                         int64_t limit = 1LL << 30, std::string_view encoding = {});

/// Who may open a file or a folder that is made.
enum class FileAccess : uint8_t {
  kUsual,      // Whoever the umask allows, or whoever could open the file that it replaces.
  kOwnerOnly,  // Nobody else, at any moment.
};

/// A file that appears under its name whole or not at all, even if the process is killed. An older
/// file of that name stays until commit(). Devices and pipes are written directly.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path, FileAccess access = FileAccess::kUsual);
  /// Discards the contents unless they were committed.
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }

  /// Threads may write different ranges at once. It does not move the end used by append().
  void write_at(int64_t offset, std::span<const std::byte> bytes) const;

  /// The number of bytes appended.
  [[nodiscard]] int64_t size() const { return size_; }

  /// Flushes to the disk and gives the file its name.
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;  // Empty while the file has no name at all.
  os::File file_;
  bool direct_ = false;
  int64_t size_ = 0;
};

void write_file(const std::filesystem::path& path, std::string_view contents,
                FileAccess access = FileAccess::kUsual);

/// Gives a file or a folder the name `to`, in place of any file there, even one that is in use.
void move_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Creates the folder and its parents; throws kIo with the cause. `access` is for the folder
/// itself, and only if it is new.
void make_folders(const std::filesystem::path& path, FileAccess access = FileAccess::kUsual);

/// An advisory lock between processes, held until destruction or death.
class FileLock {
 public:
  /// Creates the lock's file if needed, but does not take the lock.
  explicit FileLock(const std::filesystem::path& path);

  [[nodiscard]] bool try_lock() const { return file_.try_lock(); }

 private:
  os::File file_;
};

}  // namespace minnow
