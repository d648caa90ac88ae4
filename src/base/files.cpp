#include "base/files.h"

#include <array>
#include <cerrno>
#include <system_error>

#include "base/utf8.h"

namespace minnow {
namespace {

namespace fs = std::filesystem;

// `offset` is -1 to write at the file's own position.
void write_all(const os::File& file, int64_t offset, std::span<const std::byte> bytes,
               const fs::path& path) {
  while (!bytes.empty()) {
    const int64_t count = offset < 0 ? file.write(bytes) : file.write_at(offset, bytes);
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
  const os::File file(path, os::File::Use::kRead);
  const std::optional<os::FileStatus> status = file ? file.status() : std::nullopt;
  if (!status) throw file_error(path, "open");
  const auto too_large = [&] {
    return Error(ErrorCode::kInvalidArgument, "{}: the file is over the limit of {} bytes",
                 path.string(), limit);
  };
  if (status->is_regular && status->size > limit) throw too_large();
  std::string contents;
  if (status->is_regular) contents.reserve(status->size);
  std::array<char, 1 << 16> chunk{};
  while (const int64_t count = file.read(std::as_writable_bytes(std::span(chunk)))) {
    if (count < 0) throw file_error(path, "read");
    contents.append(chunk.data(), count);
    if (std::ssize(contents) > limit) throw too_large();
  }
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

// The rest of AtomicFile is each system's own.
void AtomicFile::append(std::span<const std::byte> bytes) {
  write_all(file_, direct_ ? -1 : size_, bytes, path_);
  size_ += std::ssize(bytes);
}

void AtomicFile::write_at(int64_t offset, std::span<const std::byte> bytes) const {
  write_all(file_, offset, bytes, path_);
}

void write_file(const fs::path& path, std::string_view contents, FileAccess access) {
  AtomicFile file(path, access);
  file.append(contents);
  file.commit();
}

void move_file(const fs::path& from, const fs::path& to) {
  std::error_code error;
  os::rename(from, to, error);
  errno = error.value();
  if (error) throw file_error(to, "write");
}

void make_folders(const fs::path& path, FileAccess access) {
  std::error_code error;
  if (fs::create_directories(path, error) && access == FileAccess::kOwnerOnly) {
    os::make_private(path);  // A file system such as FAT has no privacy to give.
  }
  if (error) {
    throw Error(ErrorCode::kIo, "{}: cannot create the folder: {}", path.string(), error.message());
  }
}

FileLock::FileLock(const fs::path& path) : file_(path, os::File::Use::kLock) {
  if (!file_) throw file_error(path, "create the lock");
}

}  // namespace minnow
