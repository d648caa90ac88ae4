#pragma once

#include <windows.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/os/file.h"

// What the files of this folder share.

namespace minnow::os {

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

/// Between UTF-8 and UTF-16. What is malformed becomes U+FFFD.
[[nodiscard]] std::wstring widen(std::string_view text);
[[nodiscard]] std::string narrow(std::wstring_view text);

/// Puts the meaning of GetLastError() in errno, and returns false.
bool fail_with_last_error();

[[nodiscard]] inline HANDLE handle_of(const File& file) {
  return reinterpret_cast<HANDLE>(file.handle());  // NOLINT(performance-no-int-to-ptr)
}

/// CreateFileW, with the cause of a failure in errno.
[[nodiscard]] File create_file(const std::filesystem::path& path, DWORD access, DWORD sharing,
                               DWORD disposition, DWORD flags = 0,
                               SECURITY_ATTRIBUTES* security = nullptr);

/// Gives a file that is open with DELETE access the name `to`, in place of any file there.
[[nodiscard]] bool rename_open_file(const File& file, const std::filesystem::path& to);

/// For a file that only this user and the system may open. Null if it cannot be made.
[[nodiscard]] SECURITY_ATTRIBUTES* owner_only_security();

}  // namespace minnow::os
