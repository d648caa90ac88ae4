#pragma once

#include <exception>
#include <stdexcept>
#include <string>

namespace minnow::server {

/// Why a request is not served, as the client is told.
struct Refusal : std::runtime_error {
  Refusal(int status, const std::string& message, const char* code = nullptr,
          std::string field = {})
      : std::runtime_error(message), status(status), code(code), field(std::move(field)) {}

  int status;
  const char* code;   // OpenAI's `error.code`; may be null.
  std::string field;  // The one at fault; may be empty.
};

/// Ends the handling of a request whose answer nobody will read.
struct ClientGone : std::exception {};

[[nodiscard]] inline Refusal too_busy(const std::string& what) {
  return {429, what + "; try again shortly", "server_busy"};
}

[[nodiscard]] inline Refusal shutting_down() {
  return {503, "the server is shutting down", "shutting_down"};
}

}  // namespace minnow::server
