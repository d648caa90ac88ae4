#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/models.h"
#include "hub/hub.h"

// Models from the hub, under the environment's settings. In a build without MINNOW_HUB no text is a
// hub name, and the other functions find nothing or throw kUnsupported. A `name` may have any of
// the forms in model_names.h.

namespace minnow::engine {

/// Whether it is a full name.
[[nodiscard]] bool is_hub_name(const std::string& text);

/// Whether it names a hub's model and is no path that exists, which would win.
[[nodiscard]] bool names_download(const std::string& model);

/// Whether it names one of the published Qwen-Image bundles.
[[nodiscard]] bool is_published_picture_model(const std::string& name);
[[nodiscard]] std::string published_picture_model(std::string_view variant);

/// Whether `asked`, or the environment, rules out the network.
[[nodiscard]] bool is_offline(bool asked);

/// The model's folder, if the cache has all of its files whose paths begin with `prefix`. Here and
/// below, that of a checkpoint whose weights were let go is its standalone conversion.
[[nodiscard]] std::optional<std::filesystem::path> find_download(const std::string& name,
                                                                 std::string_view prefix = {});

/// The model's folder. The network is used only if the cache lacks part of it. A model that does
/// not suit `use` is refused before its weights are fetched, and a warning states an image model's
/// size and licence. A `use` that needs a checkpoint's own weights brings them back.
[[nodiscard]] std::filesystem::path fetch_model(const std::string& name, ModelUse use, bool offline,
                                                const Monitor& monitor,
                                                const Notice& on_notice = {});

/// The same for any use, but unless offline it also takes the revision's latest commit and mends
/// damaged files.
[[nodiscard]] std::filesystem::path pull_model(const std::string& name, bool offline,
                                               const Monitor& monitor,
                                               const Notice& on_notice = {});

/// Fetches the VAE's encoder into `folder`, the downloaded bundle `name`, if it lacks one that the
/// hub has. Offline it does nothing.
void complete_picture_model(const std::string& name, const std::filesystem::path& folder,
                            bool offline, const Monitor& monitor);

/// Pulls those files of a model that the user did not name. So a warning states their size, and it
/// throws at once where it would otherwise wait for a hub in trouble.
void pull_drafter(const std::string& name, std::string_view prefix, const Monitor& monitor);

using FileChoice = decltype(hub::Settings::choose_files);

/// The folder of a repository, with the files that `choose` picks. The network is used only if the
/// cache lacks one, and a warning then states their size.
[[nodiscard]] std::filesystem::path fetch_adapter_files(const std::string& name,
                                                        const FileChoice& choose, bool offline,
                                                        const Monitor& monitor);

[[nodiscard]] std::vector<hub::CachedModel> downloaded_models();

/// The full name of each repository that has anything in the cache.
[[nodiscard]] std::vector<std::string> cached_repositories();

/// Each cached commit's folder, with its repository's full name.
[[nodiscard]] std::map<std::filesystem::path, std::string> snapshot_folders();

/// The folder of the cache that the model would be downloaded into.
[[nodiscard]] std::filesystem::path download_cache(const std::string& name);

/// Deletes the download, and what was converted or packed from it. Returns the bytes freed.
int64_t remove_model(const std::string& name);

/// Where the packed weights of the download in `folder` are kept, so that they can go with it.
/// Empty if there is no such place.
[[nodiscard]] std::filesystem::path packed_folder_of(const std::filesystem::path& folder);

}  // namespace minnow::engine
