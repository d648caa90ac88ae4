#pragma once

#include <windows.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/os/file.h"

// What the files of this folder share.

namespace minnow::os {

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
/// Opens a file, a folder or a link, and not what the link leads to.
constexpr DWORD kNameItself = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;

/// Windows counts tenths of microseconds from 1601.
using Ticks = std::chrono::duration<int64_t, std::ratio<1, 10'000'000>>;
constexpr Ticks kTicksBefore1970 = std::chrono::seconds(11'644'473'600);

/// Between UTF-8 and UTF-16. What is malformed becomes U+FFFD.
[[nodiscard]] std::wstring widen(std::string_view text);
[[nodiscard]] std::string narrow(std::wstring_view text);

/// Puts the meaning of GetLastError() in errno, and returns false.
bool fail_with_last_error();

[[nodiscard]] inline HANDLE handle_of(const File& file) {
  return reinterpret_cast<HANDLE>(file.handle());  // NOLINT(performance-no-int-to-ptr)
}

/// As a person writes it, C:\a or \\server\share\a, with no dots or forward slashes. Empty if
/// `path` is.
[[nodiscard]] std::filesystem::path full_path(const std::filesystem::path& path);

/// The same with links followed, if the file system will say: some RAM disks and shares do not.
[[nodiscard]] std::filesystem::path final_path(const File& file,
                                               const std::filesystem::path& opened_as);

/// What to give Windows for `path`. Without this, a call fails at about 260 characters.
[[nodiscard]] std::wstring system_name(const std::filesystem::path& path);

/// Whether a full path is a drive or a share, above which there is no folder.
[[nodiscard]] bool is_root(const std::filesystem::path& full);

/// To open a named pipe, even for a question, takes up its reader.
[[nodiscard]] bool names_pipe(const std::filesystem::path& path);

/// Whether it is a symbolic link or a junction.
[[nodiscard]] bool is_link(const std::filesystem::path& path);

/// Whether it is a folder, and not a link to one.
[[nodiscard]] bool is_true_folder(const std::filesystem::path& path);

/// CreateFileW, with the cause of a failure in errno.
[[nodiscard]] File create_file(const std::filesystem::path& path, DWORD access, DWORD sharing,
                               DWORD disposition, DWORD flags = 0,
                               SECURITY_ATTRIBUTES* security = nullptr);

/// Gives a file that is open with DELETE access the name `to`, in place of any file there.
[[nodiscard]] bool rename_open_file(const File& file, const std::filesystem::path& to);

/// For a file that only this user and the system may open. Null if it cannot be made.
[[nodiscard]] SECURITY_ATTRIBUTES* owner_only_security();

}  // namespace minnow::os
