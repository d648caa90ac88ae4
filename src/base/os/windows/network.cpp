#include "base/os/network.h"

#include <winsock2.h>

#include <array>

#include "base/os/windows/win32.h"

namespace minnow::os {

std::string host_name() {
  std::array<wchar_t, 256> name{};
  DWORD size = name.size();
  return GetComputerNameExW(ComputerNameDnsHostname, name.data(), &size) ? narrow(name.data()) : "";
}

// Here SO_REUSEADDR would let two servers have one port.
void prepare_listener(intptr_t socket) {
  const BOOL on = TRUE;
  setsockopt(socket, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, reinterpret_cast<const char*>(&on),
             sizeof on);
}

intptr_t accept_connection(intptr_t listener, std::error_code& error) {
  const SOCKET socket = accept(listener, nullptr, nullptr);
  const int cause = socket == INVALID_SOCKET ? WSAGetLastError() : 0;
  if (cause == WSAEWOULDBLOCK) {
    error = std::make_error_code(std::errc::operation_would_block);
  } else if (cause == WSAECONNRESET) {
    error = std::make_error_code(std::errc::connection_aborted);
  } else {
    error.assign(cause, std::system_category());
  }
  return static_cast<intptr_t>(socket);
}

// Schannel checks a server against the system's store. Wine's checks nothing, so there libcurl is
// given the host's file, and does that itself.
Certificates find_certificates() {
  if (GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "wine_get_version") == nullptr) return {};
  return {.file = "Z:/etc/ssl/certs/ca-certificates.crt"};
}

std::string name_servers() { return {}; }

}  // namespace minnow::os
