#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace minnow::engine {

/// The full name of the model whose page or file is at `text`, on Hugging Face, its mirror or
/// ModelScope; the scheme may be left out. Nothing if `text` is no address. Throws kInvalidArgument
/// for an address elsewhere, or of anything but a model.
[[nodiscard]] std::optional<std::string> name_in_address(std::string_view text);

}  // namespace minnow::engine
