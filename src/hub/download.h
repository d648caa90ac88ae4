#pragma once

#include <string>

#include "hub/listing.h"

namespace minnow::hub {

/// Makes the snapshot of `commit` hold each of `files`, with its hash checked.
void download_files(const std::string& repository, const std::string& commit, const Listing& files,
                    const Settings& settings, const Monitor& monitor);

}  // namespace minnow::hub
