#include "base/json.h"
#include "engine/catalogue.h"
#include "server/status_routes.h"

namespace minnow::server {

void list_catalogue(Call& call, const Field& /*body*/) {
  call.respond({{"models", engine::offers_json()}});
}

}  // namespace minnow::server
