#pragma once

#include <string_view>

#include "base/function_ref.h"

namespace minnow::image {

constexpr size_t kPngSignatureBytes = 8;

/// Calls `visit` with the type and all the bytes of each chunk of a PNG, as far as IEND. It checks
/// nothing: the last chunk of a damaged file may be cut.
void for_each_png_chunk(std::string_view file,
                        FunctionRef<void(std::string_view type, std::string_view chunk)> visit);

}  // namespace minnow::image
