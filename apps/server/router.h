#pragma once

#include "server/access.h"
#include "server/call.h"

namespace minnow::server {

/// Admits each request, hands it to its route, turns what that throws into a response, and logs it.
class Router final : public HttpHandler {
 public:
  Router(Service& service, const Access& access) : service_(service), access_(access) {}

  void handle(Exchange& exchange) override;
  void refuse(Exchange& exchange, const Refusal& refusal) override;

 private:
  Service& service_;
  const Access& access_;
};

}  // namespace minnow::server
