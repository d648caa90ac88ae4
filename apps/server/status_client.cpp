#include "server/status_client.h"

#include <algorithm>
#include <asio/ip/tcp.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>

#include "base/json.h"

namespace minnow::server {
namespace {

constexpr std::chrono::seconds kStatusPatience(10);
constexpr size_t kMaxStatusBytes = 1 << 20;

struct ServerAddress {
  std::string authority;
  std::string host;
  std::string port = "80";
};

ServerAddress parse_server_url(const std::string& url) {
  constexpr std::string_view kScheme = "http://";
  ServerAddress address{url.starts_with(kScheme) ? url.substr(kScheme.size()) : url};
  std::string& authority = address.authority;
  if (authority.ends_with('/')) authority.pop_back();
  if (authority.empty() || authority.find_first_of("/@ \r\n") != std::string::npos) {
    throw Error(ErrorCode::kInvalidArgument, "\"{}\" is not a URL such as http://127.0.0.1:8080",
                url);
  }
  const size_t colon = authority.ends_with(']') ? std::string::npos : authority.rfind(':');
  address.host = authority.substr(0, colon);
  if (colon != std::string::npos) address.port = authority.substr(colon + 1);
  std::erase_if(address.host, [](char letter) { return letter == '[' || letter == ']'; });
  // A server that listens on every address is reached on loopback.
  if (address.host == "0.0.0.0") address.host = "127.0.0.1";
  if (address.host == "::") address.host = "::1";
  return address;
}

/// In HTTP/1.0 the response ends with the connection.
std::string exchange_once(const ServerAddress& address, const std::string& key) {
  asio::ip::tcp::iostream stream;
  stream.expires_after(kStatusPatience);
  stream.connect(address.host, address.port);
  stream << "GET /api/ps HTTP/1.0\r\nHost: " << address.authority << "\r\n";
  if (!key.empty()) stream << "Authorization: Bearer " << key << "\r\n";
  stream << "\r\n" << std::flush;
  std::string bytes(kMaxStatusBytes, '\0');
  stream.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  bytes.resize(static_cast<size_t>(stream.gcount()));
  if (bytes.empty()) throw Error(ErrorCode::kNetwork, "no answer: {}", stream.error().message());
  return bytes;
}

Json read_loaded_models(const std::string& bytes) {
  boost::beast::http::response_parser<boost::beast::http::string_body> parser;
  parser.eager(true);
  boost::beast::error_code fault;
  parser.put(boost::asio::const_buffer(bytes.data(), bytes.size()), fault);
  if (!fault && parser.get().result_int() == 401) {
    throw Error(ErrorCode::kNetwork, "it needs its API key; set MINNOW_API_KEY, or give --api-key");
  }
  const Json body =
      fault ? Json() : parse_json(parser.get().body(), "its answer", ErrorCode::kNetwork);
  if (body.contains("error") && body["error"].is_string()) {
    throw Error(ErrorCode::kNetwork, "{:.200}", body["error"].get<std::string>());
  }
  const auto is_ours = [](const Json& model) { return model.contains("minnow"); };
  if (!body.contains("models") ||
      !std::all_of(body["models"].begin(), body["models"].end(), is_ours)) {
    throw Error(ErrorCode::kNetwork, "what answers is not a Minnow server");
  }
  return body["models"];
}

}  // namespace

Json ask_for_loaded_models(const std::string& url, const std::string& key) {
  const ServerAddress address = parse_server_url(url);
  try {
    return read_loaded_models(exchange_once(address, key));
  } catch (const Error& error) {
    throw error.within(url);
  }
}

}  // namespace minnow::server
