#include "base/os/windows/win32.h"
// These need the header above.
#include <aclapi.h>
#include <sddl.h>

#include <memory>

namespace minnow::os {
namespace {

using LocalMemory = std::unique_ptr<void, decltype(&LocalFree)>;

/// The user of this process, or the owner that it gives its files, which for an administrator is
/// their group.
struct TokenSid {
  explicit TokenSid(TOKEN_INFORMATION_CLASS which) {
    HANDLE token = nullptr;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return;
    DWORD size = 0;
    // Either answer begins with the pointer, and goes on with what it points to.
    if (GetTokenInformation(token, which, answer, sizeof answer, &size)) sid = answer[0];
    CloseHandle(token);
  }

  [[nodiscard]] bool is(PSID other) const { return sid != nullptr && EqualSid(sid, other); }

  PSID answer[32] = {};
  PSID sid = nullptr;
};

PSECURITY_DESCRIPTOR make_owner_only_descriptor() {
  const TokenSid user(TokenUser);
  wchar_t* name = nullptr;
  if (user.sid == nullptr || !ConvertSidToStringSidW(user.sid, &name)) return nullptr;
  const LocalMemory owner(name, LocalFree);
  // It inherits nothing, and gives all rights to the user and the system, in a folder's files too.
  // A share may know the user by another account, which S-1-3-4 admits as the file's owner.
  const std::wstring rules =
      L"D:P(A;OICI;FA;;;" + std::wstring(name) + L")(A;OICI;FA;;;SY)(A;OICI;FA;;;S-1-3-4)";
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  ConvertStringSecurityDescriptorToSecurityDescriptorW(rules.c_str(), SDDL_REVISION_1, &descriptor,
                                                       nullptr);
  return descriptor;
}

}  // namespace

SECURITY_ATTRIBUTES* owner_only_security() {
  static SECURITY_ATTRIBUTES security{sizeof security, make_owner_only_descriptor(), FALSE};
  return security.lpSecurityDescriptor != nullptr ? &security : nullptr;
}

bool is_own_folder(const std::filesystem::path& path) {
  PSID owner = nullptr;
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  if (!is_true_folder(path) ||
      GetNamedSecurityInfoW(system_name(path).c_str(), SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION,
                            &owner, nullptr, nullptr, nullptr, &descriptor) != ERROR_SUCCESS) {
    return false;
  }
  const LocalMemory answer(descriptor, LocalFree);
  return owner != nullptr && (TokenSid(TokenUser).is(owner) || TokenSid(TokenOwner).is(owner) ||
                              IsWellKnownSid(owner, WinBuiltinAdministratorsSid));
}

bool make_private(const std::filesystem::path& folder) {
  const SECURITY_ATTRIBUTES* security = owner_only_security();
  const std::wstring name = system_name(folder);
  return (security != nullptr &&
          SetFileSecurityW(name.c_str(),
                           DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION,
                           security->lpSecurityDescriptor)) ||
         fail_with_last_error();
}

}  // namespace minnow::os
