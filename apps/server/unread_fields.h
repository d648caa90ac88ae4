#pragma once

#include <string>
#include <vector>

#include "server/body.h"

namespace minnow::server {

/// The names of the members of an object that are not among `read`.
[[nodiscard]] std::vector<std::string> unread_fields(const Field& object, const FieldNames& read);

/// Judges the fields of a body that its route has not read. It refuses one that is misspelt, or
/// that would change the result on another route or server. The names of the others are returned:
/// clients add metadata with each release, so being unknown is no fault.
[[nodiscard]] std::vector<std::string> check_unread_fields(const Field& body,
                                                           const FieldNames& read);

}  // namespace minnow::server
