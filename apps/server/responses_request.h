#pragma once

#include "server/text_request.h"

namespace minnow::server {

/// Reads a body of OpenAI's Responses API, whose history is a list of items.
[[nodiscard]] TextRequest read_responses_request(const Field& body);

}  // namespace minnow::server
