#include "base/os/network.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <sstream>
#include <vector>

#include "base/environment.h"
#include "base/os/posix/variant.h"
#include "base/os/process.h"

namespace minnow::os {
namespace {

namespace fs = std::filesystem;

fs::path termux_prefix() {
  return environment("PREFIX").value_or("/data/data/com.termux/files/usr");
}

fs::path first_readable(const std::vector<fs::path>& paths) {
  for (const fs::path& path : paths) {
    if (access(path.c_str(), R_OK) == 0) return path;
  }
  return {};
}

}  // namespace

std::string host_name() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "";
}

void prepare_listener(intptr_t socket) {
  const int on = 1;
  setsockopt(static_cast<int>(socket), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
}

intptr_t accept_connection(intptr_t listener, std::error_code& error) {
  const int socket = accept_privately(static_cast<int>(listener));
  error.assign(socket < 0 ? errno : 0, std::generic_category());
  return socket;
}

Certificates find_certificates() {
  std::vector<fs::path> files{"/etc/ssl/certs/ca-certificates.crt",  // Debian and Arch
                              "/etc/pki/tls/certs/ca-bundle.crt",    // Fedora
                              "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                              "/etc/ssl/ca-bundle.pem",  // SUSE
                              "/etc/ssl/cert.pem"};      // macOS and Alpine
  if (is_phone()) files.insert(files.begin(), termux_prefix() / "etc/tls/cert.pem");
  if (fs::path file = first_readable(files); !file.empty()) return {.file = std::move(file)};
  return {.folder = first_readable(
              {"/apex/com.android.conscrypt/cacerts", "/system/etc/security/cacerts"})};
}

std::string name_servers() {
  if (!is_phone()) return {};
  std::string servers;
  std::ifstream file(termux_prefix() / "etc/resolv.conf");
  for (std::string line; std::getline(file, line);) {
    std::string key;
    std::string address;
    if (std::istringstream(line) >> key >> address && key == "nameserver") {
      servers += (servers.empty() ? "" : ",") + address;
    }
  }
  return servers;
}

}  // namespace minnow::os
