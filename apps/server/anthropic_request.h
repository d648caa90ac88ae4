#pragma once

#include "server/text_request.h"

namespace minnow::server {

/// Reads a body of Anthropic's Messages API, whose messages are lists of blocks.
[[nodiscard]] TextRequest read_anthropic_request(const Field& body);

}  // namespace minnow::server
