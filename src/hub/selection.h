#pragma once

#include "hub/listing.h"

namespace minnow::hub {

/// The files that Minnow reads of an MNN bundle or, failing that, of a safetensors checkpoint,
/// smallest first. Empty if the listing holds neither.
[[nodiscard]] Listing needed_files(const Listing& listing);

/// Whether `files`, judged by their names alone, lack nothing that such a model always has.
[[nodiscard]] bool looks_whole(const Listing& files);

}  // namespace minnow::hub
