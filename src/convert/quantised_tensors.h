#pragma once

#include <filesystem>

#include "base/monitor.h"

namespace minnow::convert {

/// Writes a load::TensorFile with all that the checkpoint's decoder, MTP head and tower take. Its
/// matrices are those that a conversion with the default options would have. A head or a tower that
/// cannot be built is left out, with a warning.
void write_quantised_tensors(const std::filesystem::path& source, const std::filesystem::path& file,
                             int threads, const Monitor& monitor);

}  // namespace minnow::convert
