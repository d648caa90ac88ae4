#include "base/os/file.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "base/ascii.h"
#include "base/os/windows/win32.h"

namespace minnow::os {
namespace {

namespace fs = std::filesystem;

DWORD transfer_size(size_t wanted) { return std::min<size_t>(wanted, size_t{1} << 30); }

OVERLAPPED place_at(int64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

int64_t read_from(const File& file, std::span<std::byte> out, OVERLAPPED* place) {
  DWORD count = 0;
  if (ReadFile(handle_of(file), out.data(), transfer_size(out.size()), &count, place)) return count;
  if (GetLastError() == ERROR_HANDLE_EOF || GetLastError() == ERROR_BROKEN_PIPE) return 0;
  fail_with_last_error();
  return -1;
}

int64_t write_to(const File& file, std::span<const std::byte> bytes, OVERLAPPED* place) {
  DWORD count = 0;
  if (WriteFile(handle_of(file), bytes.data(), transfer_size(bytes.size()), &count, place)) {
    return count;
  }
  fail_with_last_error();
  return -1;
}

std::pair<int64_t, int64_t> unix_time(LARGE_INTEGER time) {
  const Ticks since_1970 = Ticks(time.QuadPart) - kTicksBefore1970;
  const auto seconds = std::chrono::floor<std::chrono::seconds>(since_1970);
  return {seconds.count(), std::chrono::nanoseconds(since_1970 - seconds).count()};
}

File open_for(const fs::path& path, File::Use use) {
  switch (use) {
    case File::Use::kRead: return create_file(path, GENERIC_READ, kShareAll, OPEN_EXISTING);
    case File::Use::kMap:
      return create_file(path, GENERIC_READ, kShareAll, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    case File::Use::kUpdate:
      return create_file(path, GENERIC_WRITE, kShareAll, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT);
    case File::Use::kLock: break;
  }
  return create_file(path, GENERIC_READ | GENERIC_WRITE, kShareAll, OPEN_ALWAYS);
}

bool is_plain_name(std::string_view name) {
  if (name.find_first_of(R"(\:*?"<>|)") != std::string_view::npos) return false;
  if (name.ends_with('.') || name.ends_with(' ')) return false;
  const std::string stem = lower_case(trimmed_end(name.substr(0, name.find('.'))));
  const bool is_port = stem.size() == 4 && (stem.starts_with("com") || stem.starts_with("lpt")) &&
                       stem[3] >= '0' && stem[3] <= '9';
  return !is_port && !is_among(stem, " con conin$ conout$ prn aux nul ");
}

}  // namespace

std::optional<FileStatus> status_of(const fs::path& path) {
  const File file =
      create_file(path, FILE_READ_ATTRIBUTES, kShareAll, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  return file ? file.status() : std::nullopt;
}

File::File(const fs::path& path, Use use) : File(open_for(path, use)) {}

File::~File() {
  if (*this) CloseHandle(handle_of(*this));
}

std::optional<FileStatus> File::status() const {
  HANDLE file = handle_of(*this);
  if (GetFileType(file) != FILE_TYPE_DISK) return FileStatus();
  BY_HANDLE_FILE_INFORMATION info{};
  FILE_BASIC_INFO times{};
  if (!GetFileInformationByHandle(file, &info) ||
      !GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times)) {
    fail_with_last_error();
    return std::nullopt;
  }
  return FileStatus{.device = info.dwVolumeSerialNumber,
                    .inode = uint64_t{info.nFileIndexHigh} << 32 | info.nFileIndexLow,
                    .size = int64_t{info.nFileSizeHigh} << 32 | info.nFileSizeLow,
                    .modified = unix_time(times.LastWriteTime),
                    .changed = unix_time(times.ChangeTime),
                    .is_regular = (info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0};
}

int64_t File::read(std::span<std::byte> out) const { return read_from(*this, out, nullptr); }

int64_t File::read_at(int64_t offset, std::span<std::byte> out) const {
  OVERLAPPED place = place_at(offset);
  return read_from(*this, out, &place);
}

int64_t File::write(std::span<const std::byte> bytes) const {
  return write_to(*this, bytes, nullptr);
}

int64_t File::write_at(int64_t offset, std::span<const std::byte> bytes) const {
  OVERLAPPED place = place_at(offset);
  return write_to(*this, bytes, &place);
}

bool File::make_empty() const {
  FILE_END_OF_FILE_INFO end{};
  return SetFileInformationByHandle(handle_of(*this), FileEndOfFileInfo, &end, sizeof end) ||
         fail_with_last_error();
}

bool File::flush() const { return FlushFileBuffers(handle_of(*this)) || fail_with_last_error(); }

// The first byte, which is what the hub's own client locks.
bool File::try_lock() const {
  OVERLAPPED place{};
  return LockFileEx(handle_of(*this), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
                    &place) ||
         GetLastError() != ERROR_LOCK_VIOLATION;
}

const std::byte* File::map(size_t size) const {
  HANDLE section = CreateFileMappingW(handle_of(*this), nullptr, PAGE_READONLY, 0, 0, nullptr);
  void* view = section == nullptr ? nullptr : MapViewOfFile(section, FILE_MAP_READ, 0, 0, size);
  if (view == nullptr) fail_with_last_error();
  if (section != nullptr) CloseHandle(section);
  return static_cast<const std::byte*>(view);
}

// A folder takes no lock. An object that is named after it lasts as long as its maker holds it.
std::optional<File> try_lock_folder(const fs::path& folder) {
  const FileStatus status = status_of(folder).value_or(FileStatus());
  const std::wstring name = widen(fmt::format("minnow-folder-{}-{}", status.device, status.inode));
  HANDLE made = CreateEventW(nullptr, TRUE, FALSE, name.c_str());
  const bool is_held = GetLastError() == ERROR_ALREADY_EXISTS;
  File holder(made == nullptr ? -1 : reinterpret_cast<intptr_t>(made));
  if (is_held) return std::nullopt;
  return holder;
}

bool is_writable(const fs::path& path) {
  return static_cast<bool>(
      create_file(path, FILE_WRITE_DATA, kShareAll, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS));
}

bool has_plain_names(std::string_view path) {
  for (size_t start = 0; start <= path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    if (!is_plain_name(path.substr(start, end - start))) return false;
    start = end + 1;
  }
  return true;
}

}  // namespace minnow::os
