// Renaming and deleting. On NTFS, Windows 10 can do both to a file in use, as POSIX does. Elsewhere
// such a file keeps its name until it is closed, so it is first moved out of the way.

#include <cerrno>
#include <cstring>
#include <vector>

#include "base/os/file.h"
#include "base/os/temporary_names.h"
#include "base/os/windows/win32.h"

namespace minnow::os {
namespace {

namespace fs = std::filesystem;

// Of FileDispositionInfoEx and FileRenameInfoEx, which mingw's headers lack.
constexpr auto kDispositionWithFlags = static_cast<FILE_INFO_BY_HANDLE_CLASS>(21);
constexpr auto kRenameWithFlags = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
constexpr DWORD kDeleteOrReplace = 0x1;
constexpr DWORD kAsPosix = 0x2;
constexpr DWORD kDeleteReadOnly = 0x10;

constexpr int kMostAside = 1000;

/// A virus scanner or an indexer holds a new file for a moment.
template <typename Attempt>
bool patiently(const Attempt& attempt) {
  for (int tries = 1; !attempt(); ++tries) {
    if (errno != EBUSY || tries == 40) return false;
    Sleep(50);
  }
  return true;
}

File open_name(const fs::path& path) {
  File file;
  patiently([&] {
    file = create_file(path, DELETE, kShareAll, OPEN_EXISTING, kNameItself);
    return static_cast<bool>(file);
  });
  return file;
}

bool set_name(const File& file, const fs::path& to, FILE_INFO_BY_HANDLE_CLASS kind, DWORD flags) {
  const std::wstring name = system_name(to);
  const size_t name_bytes = name.size() * sizeof(wchar_t);
  std::vector<std::byte> storage(sizeof(FILE_RENAME_INFO) + name_bytes);
  auto* info = reinterpret_cast<FILE_RENAME_INFO*>(storage.data());
  std::memcpy(storage.data(), &flags, sizeof flags);  // They share the place of ReplaceIfExists.
  info->FileNameLength = name_bytes;
  std::memcpy(storage.data() + offsetof(FILE_RENAME_INFO, FileName), name.data(), name_bytes);
  return SetFileInformationByHandle(handle_of(file), kind, info, storage.size()) ||
         fail_with_last_error();
}

/// Returns its new name, or nothing.
fs::path move_aside(const File& file, const fs::path& beside) {
  for (int number = 0; number < kMostAside; ++number) {
    fs::path name = temporary_name(beside, number);
    if (set_name(file, name, FileRenameInfo, 0)) return name;
    if (errno != EEXIST && errno != EACCES) break;
  }
  return {};
}

/// Unlike DeleteFile, this takes a file that is mapped.
bool delete_when_closed(const fs::path& path, DWORD sharing) {
  return static_cast<bool>(
      create_file(path, DELETE, sharing, OPEN_EXISTING, kNameItself | FILE_FLAG_DELETE_ON_CLOSE));
}

/// A file in use waits for its end in the folder that holds `beside`.
bool remove_name(const fs::path& path, const fs::path& beside) {
  {
    const File file = open_name(path);
    if (!file) return errno == ENOENT;
    DWORD flags = kDeleteOrReplace | kAsPosix | kDeleteReadOnly;
    if (SetFileInformationByHandle(handle_of(file), kDispositionWithFlags, &flags, sizeof flags)) {
      return true;
    }
  }
  const std::wstring name = system_name(path);
  if (is_true_folder(path)) return RemoveDirectoryW(name.c_str()) || fail_with_last_error();
  if ((GetFileAttributesW(name.c_str()) & FILE_ATTRIBUTE_READONLY) != 0) {
    SetFileAttributesW(name.c_str(), FILE_ATTRIBUTE_NORMAL);
  }
  if (delete_when_closed(path, 0)) return true;
  const fs::path aside = move_aside(open_name(path), beside);
  return delete_when_closed(aside.empty() ? path : aside, kShareAll);
}

bool remove_tree(const fs::path& path, const fs::path& beside) {
  if (is_true_folder(path)) {
    std::error_code ignored;  // What cannot be listed leaves the folder not empty.
    const std::vector<fs::path> children(fs::directory_iterator(path, ignored), {});
    for (const fs::path& child : children) {
      if (!remove_tree(child, beside)) return false;
    }
  }
  return remove_name(path, beside);
}

void report(bool succeeded, std::error_code& error) {
  error.assign(succeeded ? 0 : errno, std::generic_category());
}

}  // namespace

bool rename_open_file(const File& file, const fs::path& to) {
  if (set_name(file, to, kRenameWithFlags, kDeleteOrReplace | kAsPosix) ||
      patiently([&] { return set_name(file, to, FileRenameInfo, kDeleteOrReplace); })) {
    return true;
  }
  const int cause = errno;
  const File old = cause == EACCES && !is_true_folder(to) ? open_name(to) : File();
  const fs::path aside = old ? move_aside(old, to) : fs::path();
  errno = cause;
  if (aside.empty()) return false;
  if (set_name(file, to, FileRenameInfo, kDeleteOrReplace)) {
    delete_when_closed(aside, kShareAll);
    return true;
  }
  set_name(old, to, FileRenameInfo, 0);
  errno = cause;
  return false;
}

void rename(const fs::path& from, const fs::path& to, std::error_code& error) {
  const File file = open_name(from);
  report(file && rename_open_file(file, to), error);
}

void remove(const fs::path& path, std::error_code& error) {
  report(remove_name(path, path), error);
}

void remove_all(const fs::path& path, std::error_code& error) {
  report(remove_tree(path, path), error);
}

}  // namespace minnow::os
