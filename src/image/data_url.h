#pragma once

#include <string>
#include <string_view>

namespace minnow::image {

/// Takes either alphabet, with or without padding and line breaks. Throws kInvalidArgument.
[[nodiscard]] std::string decode_base64(std::string_view text);

[[nodiscard]] bool is_data_url(std::string_view url);

/// The bytes of a `data:...;base64,` URL, whatever media type it claims. Throws kInvalidArgument.
[[nodiscard]] std::string data_url_bytes(std::string_view url);

[[nodiscard]] std::string make_data_url(std::string_view media_type, std::string_view bytes);

}  // namespace minnow::image
