#include "server/access.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/os/network.h"
#include "server/socket.h"

namespace minnow::server {
namespace {

/// "Name:80" gives "name", and "[::1]:80" gives "::1".
std::string host_of(std::string_view authority) {
  std::string text = lower_case(authority);
  if (is_address(text)) return text;
  if (text.starts_with('[')) return text.substr(1, text.find(']') - 1);
  return text.substr(0, text.find(':'));
}

/// Empty if it has no scheme, as "null" has not.
std::string authority_of(const std::string& origin) {
  const size_t scheme = origin.find("://");
  return scheme == std::string::npos ? "" : origin.substr(scheme + 3);
}

bool is_listed(const std::vector<std::string>& list, const std::string& name) {
  return std::ranges::any_of(list,
                             [&](const auto& entry) { return entry == name || entry == "*"; });
}

/// A proxy's clients come from loopback too, and so does a site that points its own name here.
bool is_local_client(const Exchange& exchange) {
  const RequestHead& head = exchange.head();
  for (const char* name : {"forwarded", "x-forwarded-for", "x-real-ip", "via"}) {
    if (head.headers.contains(name)) return false;
  }
  constexpr std::string_view kMappedV4 = "::ffff:";
  std::string peer = exchange.peer_address();
  if (peer.starts_with(kMappedV4)) peer.erase(0, kMappedV4.size());
  const std::string host = host_of(head.header("host"));
  return is_loopback(peer) && (host.empty() || host == "localhost" || host == "0.0.0.0" ||
                               host.ends_with(".localhost") || is_loopback(host));
}

// Its time depends on the length of `given` alone.
bool is_secret(std::string_view given, std::string_view secret) {
  volatile size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i) {
    difference = difference | static_cast<uint8_t>(given[i] ^ secret[i % secret.size()]);
  }
  return difference == 0;
}

}  // namespace

Access::Access(AccessOptions options, const std::string& host, const std::string& address)
    : options_(std::move(options)), any_address_(!is_loopback(address)) {
  std::vector<std::string>& hosts = options_.hosts;
  hosts.insert(hosts.end(), {host, "localhost"});
  if (const std::string name = os::host_name(); any_address_ && !name.empty()) {
    hosts.insert(hosts.end(), {name, name + ".local"});
  }
  for (std::string& name : hosts) name = host_of(name);
}

bool Access::is_own_host(const std::string& authority) const {
  if (authority.find_first_of(", @/") != std::string::npos) return false;
  const std::string host = host_of(authority);
  if (is_listed(options_.hosts, host) || host.ends_with(".localhost")) return true;
  // Another site cannot have an address, as opposed to a name, lead here.
  return is_address(host) && (any_address_ || is_loopback(host));
}

void Access::check_site(Exchange& exchange) const {
  const RequestHead& head = exchange.head();
  const std::string host = lower_case(head.header("host"));
  if (!host.empty() && !is_own_host(host)) {
    throw Refusal(403, fmt::format("the Host \"{:.100}\" is not allowed; see --allow-host", host),
                  "host_not_allowed");
  }
  exchange.set_header("Vary", "Origin");
  const std::string origin = lower_case(head.header("origin"));
  if (origin.empty() || (!host.empty() && authority_of(origin) == host)) return;
  if (!is_listed(options_.origins, origin)) {
    throw Refusal(403,
                  fmt::format("the Origin \"{:.100}\" is not allowed; see --allow-origin", origin),
                  "origin_not_allowed");
  }
  exchange.set_header("Access-Control-Allow-Origin", head.header("origin"));
  exchange.set_header("Access-Control-Expose-Headers",
                      "Retry-After, X-Should-Retry, Minnow-Ignored, Minnow-Dropped-Messages");
}

std::string_view Access::check_key(const RequestHead& head) const {
  if (options_.keys.empty()) return {};
  constexpr std::string_view kScheme = "bearer ";
  std::string_view bearer = head.header("authorization");
  bearer = lower_case(bearer).starts_with(kScheme) ? bearer.substr(kScheme.size()) : "";
  for (const std::string_view given : {trimmed(bearer), head.header("x-api-key")}) {
    for (const std::string& key : options_.keys) {
      if (is_secret(given, key)) return key;
    }
  }
  throw Refusal(401,
                "the API key is missing or wrong; send it as Authorization: Bearer or x-api-key",
                "invalid_api_key");
}

std::string_view Access::bar_to_managing(const Exchange& exchange) const {
  if (options_.read_only) return "this server was started with --read-only";
  const RequestHead& head = exchange.head();
  const std::string origin = lower_case(head.header("origin"));
  const std::string host = lower_case(head.header("host"));
  const std::string_view site = head.header("sec-fetch-site");
  if ((!origin.empty() && (host.empty() || authority_of(origin) != host)) || site == "cross-site" ||
      site == "same-site") {
    return "a page of another origin may never do so";
  }
  if (!options_.keys.empty() || is_local_client(exchange)) return {};
  return "only clients on the server's own machine may do so, unless it is started with --api-key";
}

std::string parse_origin(const std::string& given) {
  std::string origin = lower_case(given);
  if (origin.ends_with('/')) origin.pop_back();
  if (origin == "*" || origin == "null") return origin;
  const std::string authority = authority_of(origin);
  if (authority.empty() || authority.find_first_of("/* ,") != std::string::npos) {
    throw Error(ErrorCode::kInvalidArgument,
                "\"{}\" is not an origin such as https://app.example:3000", given);
  }
  if (origin.ends_with(origin.starts_with("https:") ? ":443" : ":80"))
    origin.erase(origin.rfind(':'));
  return origin;
}

bool is_loopback(const std::string& address) {
  return address == "::1" || (address.starts_with("127.") && is_address(address));
}

void answer_preflight(Exchange& exchange) {
  const RequestHead& head = exchange.head();
  exchange.set_header("Access-Control-Allow-Methods", "GET, POST, OPTIONS");
  exchange.set_header("Access-Control-Allow-Headers",
                      head.header("access-control-request-headers"));
  exchange.set_header("Access-Control-Max-Age", "600");
  if (!head.header("access-control-request-private-network").empty()) {
    exchange.set_header("Access-Control-Allow-Private-Network", "true");
  }
  exchange.respond(204, "", "");
}

}  // namespace minnow::server
