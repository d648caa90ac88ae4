#pragma once

#include "hub/listing.h"

namespace minnow::hub {

/// The files that Minnow reads of an MNN bundle or, failing that, of a safetensors checkpoint,
/// smallest first. Empty if the listing holds neither. Their paths begin with `prefix`.
[[nodiscard]] Listing needed_files(const Listing& listing, std::string_view prefix = {});

/// The same, or whichever others the settings ask for.
[[nodiscard]] Listing files_to_fetch(const Listing& listing, const Settings& settings);

/// The same; but if the plan's name has a QUANT, the GGUF files that it picks.
[[nodiscard]] Listing files_to_fetch(const Plan& plan, const Settings& settings);

/// Whether the needed file at `path` only adds to a model. A download fetches it, but a snapshot
/// that has all the others is whole without it.
[[nodiscard]] bool is_supplement(std::string_view path);

/// Whether `files`, judged by their names alone, lack nothing that such a model always has.
[[nodiscard]] bool looks_whole(const Listing& files);

}  // namespace minnow::hub
