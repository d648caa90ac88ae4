#include "server/server.h"

#include "base/os/memory.h"
#include "server/listener.h"
#include "server/router.h"

namespace minnow::server {
namespace {

std::string url_of(const Socket& socket) {
  const std::string address = socket.address();
  const bool is_v6 = address.find(':') != std::string::npos;
  return fmt::format("http://{}:{}", is_v6 ? "[" + address + "]" : address, socket.port());
}

}  // namespace

struct Server::Parts {
  Parts(ServerOptions given, Socket socket, const Monitor& monitor)
      : options(std::move(given)),
        url(url_of(socket)),
        access(options.access, options.host, socket.address()),
        service(options, monitor),
        router(service, access),
        listener(std::move(socket), router, options.limits) {}

  const ServerOptions options;
  const std::string url;
  const Access access;
  Service service;
  Router router;
  Listener listener;
};

Server::Server(ServerOptions options, const Monitor& monitor) {
  // Each connection has a thread, and glibc would give each a heap that keeps tens of megabytes of
  // what a large body once took.
  os::share_one_heap();
  Socket socket = Socket::listen(options.host, options.port);
  if (AccessOptions& access = options.access;
      !is_loopback(socket.address()) && access.keys.empty()) {
    if (access.needs_no_key) {
      monitor.warn("anyone who can reach this machine can use the server");
    } else {
      made_key_ = random_id(random_id("sk-minnow-"));
      access.keys.push_back(made_key_);
    }
  }
  parts_ = std::make_unique<Parts>(std::move(options), std::move(socket), monitor);
}

Server::~Server() { parts_->service.models.stop_loading(); }

const std::string& Server::url() const { return parts_->url; }

void Server::drain(double seconds) { parts_->listener.drain(seconds); }

}  // namespace minnow::server
