#include <cerrno>
#include <vector>

#include "base/files.h"
#include "base/os/temporary_names.h"
#include "base/os/windows/win32.h"

namespace minnow {
namespace {

namespace fs = std::filesystem;

constexpr int kMostTemporaryNames = 10'000;

/// The file's rules of access if they are its own, and not just its folder's. Else empty.
std::vector<std::byte> own_access_rules(const fs::path& path) {
  const std::wstring name = os::system_name(path);
  DWORD size = 0;
  GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<std::byte> rules(size);
  SECURITY_DESCRIPTOR_CONTROL control = 0;
  DWORD revision = 0;
  if (size == 0 ||
      !GetFileSecurityW(name.c_str(), DACL_SECURITY_INFORMATION, rules.data(), size, &size) ||
      !GetSecurityDescriptorControl(rules.data(), &control, &revision) ||
      (control & SE_DACL_PROTECTED) == 0) {
    return {};
  }
  return rules;
}

// A file whose deletion is pending refuses every question.
bool is_taken(const std::wstring& name) {
  return GetFileAttributesW(name.c_str()) != INVALID_FILE_ATTRIBUTES ||
         GetLastError() == ERROR_ACCESS_DENIED || GetLastError() == ERROR_DELETE_PENDING;
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path, FileAccess access) : path_(path) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  direct_ = fs::exists(old) && !fs::is_regular_file(old);
  if (direct_) {
    file_ = os::create_file(path, GENERIC_WRITE, os::kShareAll, OPEN_EXISTING);
    if (!file_) throw file_error(path, "write");
    return;
  }
  // Write through a symbolic link rather than replacing it.
  if (fs::exists(old) && os::is_link(path)) path_ = fs::canonical(path, error);
  std::vector<std::byte> rules = own_access_rules(path_);
  SECURITY_ATTRIBUTES as_before{sizeof as_before, rules.empty() ? nullptr : rules.data(), FALSE};
  SECURITY_ATTRIBUTES* security =
      access == FileAccess::kOwnerOnly ? os::owner_only_security() : &as_before;
  for (int number = 0; !file_; ++number) {
    temporary_ = os::temporary_name(path_, number);
    const std::wstring name = os::system_name(temporary_);
    // A writer does not share its file, so one that can be deleted was left by a killed process.
    DeleteFileW(name.c_str());
    file_ = os::create_file(temporary_, GENERIC_WRITE | DELETE, FILE_SHARE_READ, CREATE_NEW,
                            FILE_ATTRIBUTE_NORMAL, security);
    const bool may_go_on = file_ || errno == EEXIST || errno == EBUSY || is_taken(name);
    if (!may_go_on || number == kMostTemporaryNames) throw file_error(path, "write");
  }
}

AtomicFile::~AtomicFile() {
  if (temporary_.empty()) return;
  FILE_DISPOSITION_INFO discard{TRUE};
  SetFileInformationByHandle(handle_of(file_), FileDispositionInfo, &discard, sizeof discard);
}

void AtomicFile::commit() {
  if (direct_) return;
  if (!file_.flush() || !rename_open_file(file_, path_)) throw file_error(path_, "write");
  temporary_.clear();
  file_ = os::File();  // Others may now write to it and delete it, and its times are final.
}

}  // namespace minnow
