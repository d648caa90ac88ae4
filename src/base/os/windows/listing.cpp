// libstdc++ lists a folder through these three functions. mingw's own hold the folder's name in 260
// characters, so the linker finds these first.

#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "base/os/windows/win32.h"

namespace {

struct FolderSearch {
  HANDLE handle = INVALID_HANDLE_VALUE;
  WIN32_FIND_DATAW found{};
  bool has_unread = false;
  _wdirent entry{};
};

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the C library chose the names.

extern "C" _WDIR* _wopendir(const wchar_t* folder) {
  std::wstring pattern = minnow::os::system_name(folder);
  if (pattern.empty()) {
    errno = ENOENT;
    return nullptr;
  }
  pattern += pattern.ends_with(L'\\') ? L"*" : L"\\*";
  auto search = std::make_unique<FolderSearch>();
  search->handle = FindFirstFileExW(pattern.c_str(), FindExInfoBasic, &search->found,
                                    FindExSearchNameMatch, nullptr, 0);
  search->has_unread = search->handle != INVALID_HANDLE_VALUE;
  // A root has no "." or "..", so an empty one matches nothing.
  if (!search->has_unread && GetLastError() != ERROR_FILE_NOT_FOUND) {
    minnow::os::fail_with_last_error();
    return nullptr;
  }
  return reinterpret_cast<_WDIR*>(search.release());
}

extern "C" _wdirent* _wreaddir(_WDIR* folder) {
  FolderSearch& search = *reinterpret_cast<FolderSearch*>(folder);
  if (search.handle == INVALID_HANDLE_VALUE) return nullptr;
  if (!std::exchange(search.has_unread, false) && !FindNextFileW(search.handle, &search.found)) {
    if (GetLastError() != ERROR_NO_MORE_FILES) minnow::os::fail_with_last_error();
    return nullptr;
  }
  static_assert(sizeof search.entry.d_name == sizeof search.found.cFileName);
  std::ranges::copy(search.found.cFileName, search.entry.d_name);
  return &search.entry;
}

extern "C" int _wclosedir(_WDIR* folder) {
  const std::unique_ptr<FolderSearch> search(reinterpret_cast<FolderSearch*>(folder));
  if (search->handle != INVALID_HANDLE_VALUE) FindClose(search->handle);
  return 0;
}

// NOLINTEND(bugprone-reserved-identifier)
