#pragma once

#include "engine/given_pictures.h"
#include "server/body.h"

namespace minnow::server {

/// Reads the pictures of a request to /v1/images/edits, and the fields that say how to use them.
/// With a `mask` or a `strength` the first picture is the starting one; all others are references.
void read_edit_pictures(const Field& body, engine::GivenPictures& given);

}  // namespace minnow::server
