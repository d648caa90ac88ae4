#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hub/hub.h"

// The JSON in which the hub, and the cache, describe a commit's files. Each reader checks every
// path and hash, and throws kNetwork.

namespace minnow::hub {

using Listing = std::vector<RemoteFile>;

/// The commit in the hub's description of a revision.
[[nodiscard]] std::string read_commit(std::string_view json);

/// The files on one page of the hub's listing. Where the hub hides a gated file's hash, its
/// `sha256` is kHiddenHash.
[[nodiscard]] Listing read_listing_page(std::string_view json);
constexpr std::string_view kHiddenHash = "hidden";

/// The format of `huggingface_hub`'s `trees/<commit>.json`, version 1.
[[nodiscard]] Listing read_stored_listing(std::string_view json);
[[nodiscard]] std::string write_stored_listing(const Listing& listing);

/// Throws kNetwork unless the file's path and hashes are safe to use as names in the cache.
void validate(const RemoteFile& file);

}  // namespace minnow::hub
