#pragma once

#include <memory>
#include <string>

#include "server/options.h"

namespace minnow::server {

/// The HTTP API and the web page. It serves from construction to destruction.
class Server {
 public:
  /// Takes the port, and then opens the models, telling `monitor` of the progress.
  Server(ServerOptions options, const Monitor& monitor);
  /// Requests in progress end with 503, or with an error event.
  ~Server();

  /// Such as "http://127.0.0.1:8080".
  [[nodiscard]] const std::string& url() const;

  /// The key that it made, to listen beyond loopback with none given; otherwise empty.
  [[nodiscard]] const std::string& made_key() const { return made_key_; }

  /// Takes no further requests, and waits this long at most for those in progress.
  void drain(double seconds);

 private:
  struct Parts;
  std::string made_key_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace minnow::server
