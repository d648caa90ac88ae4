#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "hub/hub.h"

// Models from the hub, under the environment's settings. In a build without MINNOW_HUB no text is a
// hub name, and the other functions throw kUnsupported.

namespace minnow::api {

[[nodiscard]] bool is_hub_name(const std::string& text);

/// Whether it is a hub name and no path that exists, which would win.
[[nodiscard]] bool names_download(const std::string& model);

/// The model's folder. The network is used only if the cache lacks part of it.
[[nodiscard]] std::filesystem::path fetch_model(const std::string& name, bool offline,
                                                const Monitor& monitor);

/// The same, but unless offline it also takes the revision's latest commit and mends damaged files.
[[nodiscard]] std::filesystem::path pull_model(const std::string& name, bool offline,
                                               const Monitor& monitor);

[[nodiscard]] std::vector<hub::CachedModel> downloaded_models();

/// Deletes the download, and what was converted or packed from it. Returns the download's bytes.
int64_t remove_model(const std::string& name);

/// Where the packed weights of the download in `folder` are kept, so that they can go with it.
/// Empty if there is no such place.
[[nodiscard]] std::filesystem::path packed_folder_of(const std::filesystem::path& folder);

}  // namespace minnow::api
