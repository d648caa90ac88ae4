#include "base/os/windows/win32.h"

#include <cerrno>

namespace minnow::os {
namespace {

int errno_for(DWORD error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_PATHNAME:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
    case ERROR_INVALID_NAME: return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_NETWORK_ACCESS_DENIED:
    case ERROR_LOGON_FAILURE:
    case ERROR_DELETE_PENDING: return EACCES;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE: return EBUSY;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: return EEXIST;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT: return ENOMEM;
    case ERROR_BROKEN_PIPE:
    case ERROR_PIPE_NOT_CONNECTED:
    case ERROR_NO_DATA: return EPIPE;
    case ERROR_DIR_NOT_EMPTY: return ENOTEMPTY;
    case ERROR_DIRECTORY: return ENOTDIR;
    case ERROR_FILENAME_EXCED_RANGE: return ENAMETOOLONG;
    case ERROR_FILE_TOO_LARGE: return EFBIG;
    case ERROR_WRITE_PROTECT: return EROFS;
    case ERROR_NOT_SAME_DEVICE: return EXDEV;
    case ERROR_TOO_MANY_OPEN_FILES: return EMFILE;
    case ERROR_INVALID_HANDLE: return EBADF;
    case ERROR_OPERATION_ABORTED: return EINTR;
    default: return EIO;
  }
}

bool has_attribute(const std::filesystem::path& path, DWORD attribute) {
  const DWORD attributes = GetFileAttributesW(system_name(path).c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & attribute) != 0;
}

}  // namespace

std::wstring widen(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string narrow(std::wstring_view text) {
  std::string bytes(3 * text.size(), '\0');
  bytes.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), static_cast<int>(text.size()),
                                   bytes.data(), static_cast<int>(bytes.size()), nullptr, nullptr));
  return bytes;
}

bool fail_with_last_error() {
  errno = errno_for(GetLastError());
  return false;
}

File create_file(const std::filesystem::path& path, DWORD access, DWORD sharing, DWORD disposition,
                 DWORD flags, SECURITY_ATTRIBUTES* security) {
  const std::wstring name = system_name(path);
  File file(reinterpret_cast<intptr_t>(
      CreateFileW(name.c_str(), access, sharing, security, disposition, flags, nullptr)));
  if (file) return file;
  fail_with_last_error();
  const int cause = errno;
  const bool wants_file = cause == EACCES && (flags & FILE_FLAG_BACKUP_SEMANTICS) == 0;
  errno = wants_file && has_attribute(path, FILE_ATTRIBUTE_DIRECTORY) ? EISDIR : cause;
  return file;
}

// OneDrive and compressed volumes mark their files with the same attribute, but with other tags.
bool is_link(const std::filesystem::path& path) {
  if (!has_attribute(path, FILE_ATTRIBUTE_REPARSE_POINT)) return false;
  const File file = create_file(path, FILE_READ_ATTRIBUTES, kShareAll, OPEN_EXISTING, kNameItself);
  FILE_ATTRIBUTE_TAG_INFO info{};
  if (file) GetFileInformationByHandleEx(handle_of(file), FileAttributeTagInfo, &info, sizeof info);
  // With no tag to say otherwise it is a link, so that no deletion goes through it.
  return info.ReparseTag == 0 || IsReparseTagNameSurrogate(info.ReparseTag);
}

bool is_true_folder(const std::filesystem::path& path) {
  return has_attribute(path, FILE_ATTRIBUTE_DIRECTORY) && !is_link(path);
}

}  // namespace minnow::os
