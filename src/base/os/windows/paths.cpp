// How a path is spelt for people, and for the system.

#include <algorithm>
#include <cwchar>

#include "base/os/windows/win32.h"

namespace minnow::os {
namespace {

namespace fs = std::filesystem;

// Windows takes what follows these as it is, up to 32,767 characters, whatever its settings.
constexpr std::wstring_view kVerbatim = LR"(\\?\)";
constexpr std::wstring_view kVerbatimShare = LR"(\\?\UNC\)";
constexpr std::wstring_view kDevice = LR"(\\.\)";
constexpr std::wstring_view kPipe = LR"(\\.\pipe\)";
constexpr std::wstring_view kShare = LR"(\\)";

bool has_prefix(const std::wstring& name, std::wstring_view prefix) {
  return _wcsnicmp(name.c_str(), prefix.data(), prefix.size()) == 0;
}

bool names_device(const std::wstring& name) {
  return name.starts_with(kVerbatim) || name.starts_with(kDevice);
}

/// A volume that has no letter keeps its prefix, as a device does.
std::wstring without_prefix(std::wstring name) {
  std::ranges::replace(name, L'/', L'\\');
  if (has_prefix(name, kVerbatimShare)) return name.replace(0, kVerbatimShare.size(), kShare);
  const bool is_drive = names_device(name) && name.find(L":\\") == kVerbatim.size() + 1;
  return is_drive ? name.substr(kVerbatim.size()) : name;
}

/// `ask` fills a buffer and returns the length, or the size that it needs, or 0 for a failure.
template <typename Ask>
std::wstring answer_of(const Ask& ask) {
  std::wstring name(MAX_PATH, L'\0');
  for (size_t room = 0; name.size() > room;) {
    room = name.size();
    name.resize(ask(name.data(), room));
  }
  return name;
}

}  // namespace

fs::path full_path(const fs::path& path) {
  const std::wstring given = without_prefix(path.native());
  return answer_of([&](wchar_t* out, DWORD room) {
    return GetFullPathNameW(given.c_str(), room, out, nullptr);
  });
}

fs::path final_path(const File& file, const fs::path& opened_as) {
  const std::wstring name = answer_of([&](wchar_t* out, DWORD room) {
    return GetFinalPathNameByHandleW(handle_of(file), out, room, FILE_NAME_NORMALIZED);
  });
  return name.empty() ? full_path(opened_as) : fs::path(without_prefix(name));
}

// Short paths get the prefix too, so that a long one takes no other course.
std::wstring system_name(const fs::path& path) {
  std::wstring name = full_path(path);
  if (name.empty() || names_device(name)) return name;
  return name.starts_with(kShare) ? name.replace(0, kShare.size(), kVerbatimShare)
                                  : name.insert(0, kVerbatim);
}

bool is_root(const fs::path& full) {
  // To libstdc++, \\server\share is a separator and two names.
  return !full.has_relative_path() ||
         (full.native().starts_with(kShare) && std::distance(full.begin(), full.end()) <= 3);
}

bool names_pipe(const fs::path& path) { return has_prefix(without_prefix(path.native()), kPipe); }

}  // namespace minnow::os
