#pragma once

#include <string>
#include <string_view>

namespace minnow {

[[nodiscard]] std::string encode_base64(std::string_view bytes);

/// Appends the bytes of padded base64. False if it is malformed.
[[nodiscard]] bool append_base64_decoded(std::string& out, std::string_view base64);

}  // namespace minnow
