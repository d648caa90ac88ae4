#pragma once

#include <string>

#include "hub/listing.h"

namespace minnow::hub {

/// Makes the snapshot of the plan's commit hold each needed file, with its hash checked.
void download_files(const std::string& repository, const Plan& plan, const Settings& settings,
                    const Monitor& monitor);

}  // namespace minnow::hub
