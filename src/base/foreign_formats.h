#pragma once

#include <string_view>

// What a file is, for the messages about one that is given as a model and cannot be used.

namespace minnow {

/// Such as "an ONNX model", if that is the name of a model in a format that Minnow does not read.
/// Otherwise empty.
[[nodiscard]] std::string_view foreign_format_by_name(std::string_view name);

}  // namespace minnow
