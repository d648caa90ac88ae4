#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <system_error>

// What Asio and libcurl leave to their user, or do in a way that some system refuses.

namespace minnow::os {

/// Empty if it has none.
[[nodiscard]] std::string host_name();

/// Call before binding. A port that was closed a moment ago can then be had, and one in use cannot.
void prepare_listener(intptr_t socket);

/// The socket of the next connection. If none is waiting, `error` is operation_would_block.
[[nodiscard]] intptr_t accept_connection(intptr_t listener, std::error_code& error);

/// Where the system keeps the authorities that it trusts. Either or both may be empty.
struct Certificates {
  std::filesystem::path file;
  std::filesystem::path folder;
};

[[nodiscard]] Certificates find_certificates();

/// Addresses with commas between them, where the C library cannot find them itself; else empty.
[[nodiscard]] std::string name_servers();

}  // namespace minnow::os
