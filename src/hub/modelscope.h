#pragma once

#include <string>
#include <string_view>

#include "hub/listing.h"

// What ModelScope's API has in place of Hugging Face's. It lists a revision's files with their
// SHA-256, but names no commit for the whole, so a hash of the listing stands for one.

namespace minnow::hub::modelscope {

/// In both, the revision "main" means ModelScope's default branch.
[[nodiscard]] std::string listing_route(const std::string& repository, const std::string& revision);
[[nodiscard]] std::string file_route(const std::string& repository, const std::string& revision,
                                     const std::string& path);

/// Checks every path and hash. Throws kNotFound if the answer is a refusal, and otherwise kNetwork.
[[nodiscard]] Listing read_listing(std::string_view json);

/// It has the form of a commit, and changes whenever a file does.
[[nodiscard]] std::string commit_for(Listing listing);

}  // namespace minnow::hub::modelscope
