// The operations of std::filesystem, in place of those of mingw's libstdc++. Those go through the C
// library, and so know no network share, no path of over 260 characters, no link of either kind,
// and no time finer than a second.
//
// The linker finds these first, and never loads libstdc++'s, which are all one object. To call an
// operation that is not here would load it, and fail with duplicate symbols.
// scripts/check_includes.py refuses such calls on every system.

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <optional>

#include "base/os/windows/win32.h"

namespace os = minnow::os;

namespace std::filesystem {
namespace {

constexpr auto kUnknownCount = static_cast<uintmax_t>(-1);
constexpr perms kWriting = perms::owner_write | perms::group_write | perms::others_write;

/// Passes on `succeeded`. If that is false, errno has the cause.
bool noted(bool succeeded, error_code& error) {
  error.assign(succeeded ? 0 : errno, generic_category());
  return succeeded;
}

/// The same for the result of a call to Windows.
bool called(BOOL result, error_code& error) {
  return noted(result || os::fail_with_last_error(), error);
}

/// What `name` leads to, be it a file or a folder.
os::File open_target(const path& name, DWORD access, error_code& error) {
  os::File file =
      os::create_file(name, access, os::kShareAll, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  noted(static_cast<bool>(file), error);
  return file;
}

/// A device has only the attribute that says so.
optional<BY_HANDLE_FILE_INFORMATION> facts_of(const path& name, error_code& error) {
  const os::File file = open_target(name, FILE_READ_ATTRIBUTES, error);
  if (!file) return nullopt;
  BY_HANDLE_FILE_INFORMATION facts{.dwFileAttributes = FILE_ATTRIBUTE_DEVICE};
  if (GetFileType(handle_of(file)) != FILE_TYPE_DISK) return facts;
  if (!called(GetFileInformationByHandle(handle_of(file), &facts), error)) return nullopt;
  return facts;
}

/// The file clock's 1601, from which Windows counts. In nanoseconds it would overflow.
os::Ticks windows_epoch() {
  return chrono::file_clock::from_sys(chrono::sys_time<os::Ticks>(-os::kTicksBefore1970))
      .time_since_epoch();
}

}  // namespace

path absolute(const path& name, error_code& error) {
  path full = os::full_path(name);
  error.assign(full.empty() ? EINVAL : 0, generic_category());
  return full;
}

path canonical(const path& name, error_code& error) {
  const os::File file = open_target(name, FILE_READ_ATTRIBUTES, error);
  return file ? os::final_path(file, name) : path();
}

path weakly_canonical(const path& name, error_code& error) {
  path real = canonical(name, error);
  if (error != errc::no_such_file_or_directory) return real;
  error.clear();
  path full = os::full_path(name);
  if (os::is_root(full)) return full;
  const path parent = weakly_canonical(full.parent_path(), error);
  return error ? path() : parent / full.filename();
}

path temp_directory_path(error_code& error) {
  array<wchar_t, MAX_PATH + 2> name{};
  return called(GetTempPathW(name.size(), name.data()) != 0, error) ? name.data() : L"";
}

file_status status(const path& name, error_code& error) noexcept {
  error.clear();
  if (os::names_pipe(name)) return file_status(file_type::fifo, perms::all);
  const auto facts = facts_of(name, error);
  if (!facts) {
    const bool is_absent = error.value() == ENOENT || error.value() == ENOTDIR;
    return file_status(is_absent ? file_type::not_found : file_type::none);
  }
  const auto has = [&](DWORD attribute) { return (facts->dwFileAttributes & attribute) != 0; };
  if (has(FILE_ATTRIBUTE_DEVICE)) return file_status(file_type::character, perms::all);
  if (has(FILE_ATTRIBUTE_DIRECTORY)) return file_status(file_type::directory, perms::all);
  return file_status(file_type::regular,
                     has(FILE_ATTRIBUTE_READONLY) ? perms::all & ~kWriting : perms::all);
}

file_status symlink_status(const path& name, error_code& error) noexcept {
  error.clear();
  const bool is_link = !os::names_pipe(name) && os::is_link(name);
  return is_link ? file_status(file_type::symlink, perms::all) : status(name, error);
}

uintmax_t file_size(const path& name, error_code& error) noexcept {
  const auto facts = facts_of(name, error);
  if (!facts) return kUnknownCount;
  if ((facts->dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_DEVICE)) != 0) {
    error = make_error_code(errc::not_supported);
    return kUnknownCount;
  }
  return uintmax_t{facts->nFileSizeHigh} << 32 | facts->nFileSizeLow;
}

uintmax_t hard_link_count(const path& name, error_code& error) noexcept {
  const auto facts = facts_of(name, error);
  return facts ? facts->nNumberOfLinks : kUnknownCount;
}

bool is_empty(const path& name, error_code& error) {
  const bool has_nothing = is_directory(name, error)
                               ? directory_iterator(name, error) == directory_iterator()
                               : file_size(name, error) == 0;
  return has_nothing && !error;
}

bool equivalent(const path& one, const path& other, error_code& error) noexcept {
  const optional<os::FileStatus> first = os::status_of(one);
  const optional<os::FileStatus> second = first ? os::status_of(other) : nullopt;
  // Some network file systems give every file the number 0.
  return noted(second.has_value(), error) && first->device == second->device &&
         first->inode == second->inode &&
         (first->inode != 0 || os::full_path(one) == os::full_path(other));
}

file_time_type last_write_time(const path& name, error_code& error) noexcept {
  const auto facts = facts_of(name, error);
  if (!facts) return file_time_type::min();
  const FILETIME written = facts->ftLastWriteTime;
  const os::Ticks ticks(int64_t{written.dwHighDateTime} << 32 | written.dwLowDateTime);
  constexpr auto kFurthest = chrono::duration_cast<os::Ticks>(file_time_type::duration::max());
  return file_time_type(clamp(windows_epoch() + ticks, -kFurthest, kFurthest));
}

void last_write_time(const path& name, file_time_type time, error_code& error) noexcept {
  const int64_t ticks =
      (chrono::floor<os::Ticks>(time.time_since_epoch()) - windows_epoch()).count();
  const FILETIME written{static_cast<DWORD>(ticks), static_cast<DWORD>(ticks >> 32)};
  if (const os::File file = open_target(name, FILE_WRITE_ATTRIBUTES, error)) {
    called(SetFileTime(handle_of(file), nullptr, nullptr, &written), error);
  }
}

// Windows has one of these rights: whether a file is read-only.
void permissions(const path& name, perms given, perm_options how, error_code& error) noexcept {
  const file_status old = status(name, error);
  const perms wanted = how == perm_options::add      ? old.permissions() | given
                       : how == perm_options::remove ? old.permissions() & ~given
                                                     : given;
  if (!is_regular_file(old) || ((wanted ^ old.permissions()) & perms::owner_write) == perms::none) {
    return;
  }
  const wstring target = os::system_name(canonical(name, error));
  const DWORD attributes = GetFileAttributesW(target.c_str());
  called(attributes != INVALID_FILE_ATTRIBUTES &&
             SetFileAttributesW(target.c_str(), attributes ^ FILE_ATTRIBUTE_READONLY),
         error);
}

space_info space(const path& name, error_code& error) noexcept {
  const path full = os::full_path(name);
  // A share's name must end with a separator.
  const wstring folder =
      os::system_name((is_regular_file(full, error) ? full.parent_path() : full) / "");
  ULARGE_INTEGER available{};
  ULARGE_INTEGER capacity{};
  ULARGE_INTEGER unused{};
  if (error ||
      !called(GetDiskFreeSpaceExW(folder.c_str(), &available, &capacity, &unused), error)) {
    return {kUnknownCount, kUnknownCount, kUnknownCount};
  }
  return {capacity.QuadPart, unused.QuadPart, available.QuadPart};
}

bool create_directories(const path& name, error_code& error) {
  const path full = absolute(name, error);
  if (error || is_directory(full, error)) return false;
  if (os::is_root(full)) {
    if (!error) error = make_error_code(errc::not_a_directory);
    return false;
  }
  if (!full.has_filename()) return create_directories(full.parent_path(), error);
  const wstring folder = os::system_name(full);
  if (called(CreateDirectoryW(folder.c_str(), nullptr), error)) return true;
  if (error == errc::no_such_file_or_directory) {
    create_directories(full.parent_path(), error);
    if (!error && called(CreateDirectoryW(folder.c_str(), nullptr), error)) return true;
  }
  // Another process may have made it meanwhile.
  if (error == errc::file_exists && !is_directory(full, error)) {
    error = make_error_code(errc::not_a_directory);
  }
  return false;
}

void create_hard_link(const path& target, const path& link, error_code& error) noexcept {
  const wstring old_name = os::system_name(target);
  const wstring new_name = os::system_name(link);
  called(CreateHardLinkW(new_name.c_str(), old_name.c_str(), nullptr), error);
}

// Most users may not make one, so Minnow does without for all of them.
void create_symlink(const path& /*target*/, const path& /*link*/, error_code& error) noexcept {
  error = make_error_code(errc::function_not_supported);
}

bool remove(const path& name, error_code& error) noexcept {
  const bool was_there = exists(symlink_status(name, error));
  os::remove(name, error);
  return was_there && !error;
}

}  // namespace std::filesystem
