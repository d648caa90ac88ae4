#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/http.h"

namespace minnow::server {

struct AccessOptions {
  std::vector<std::string> keys;     // Any one admits a client. None is empty.
  bool needs_no_key = false;         // Otherwise a server beyond loopback makes one if need be.
  std::vector<std::string> origins;  // From parse_origin().
  std::vector<std::string> hosts;    // "llm.example", or "*" for all.
  bool read_only = false;            // Whether nobody may pull or delete models.
};

/// Decides who is served. A page from another site must not use the visitor's browser to reach the
/// server: neither openly, with its Origin, nor by pointing its own Host name at this machine.
class Access {
 public:
  /// `host` is what the server was told to listen on, and `address` what that came to.
  Access(AccessOptions options, const std::string& host, const std::string& address);

  /// Throws 403 for a foreign Host or Origin, and lets an allowed Origin read the response.
  void check_site(Exchange& exchange) const;
  /// Returns the key that the client has, which is empty if none is needed. Throws 401.
  [[nodiscard]] std::string_view check_key(const RequestHead& head) const;
  /// Why a client that has passed those checks may not pull or delete models; empty if it may.
  [[nodiscard]] std::string_view bar_to_managing(const Exchange& exchange) const;

 private:
  [[nodiscard]] bool is_own_host(const std::string& authority) const;

  AccessOptions options_;
  bool any_address_;
};

/// An origin as a browser would send it, or "*" for all. Throws kInvalidArgument.
[[nodiscard]] std::string parse_origin(const std::string& given);

/// Whether only this machine can reach an address, which is in numbers.
[[nodiscard]] bool is_loopback(const std::string& address);

/// Answers a browser's question whether an allowed Origin may send a request.
void answer_preflight(Exchange& exchange);

}  // namespace minnow::server
