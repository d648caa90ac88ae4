#pragma once

#include <string_view>
#include <vector>

#include "server/http.h"

// The web page, whose files are built into the program from web/.

namespace minnow::server {

struct PageFile {
  std::string_view name;
  std::string_view bytes;
};

[[nodiscard]] std::vector<PageFile> page_files();

/// False, with nothing sent, unless the request is a GET of one of the files.
[[nodiscard]] bool serve_page(Exchange& exchange);

}  // namespace minnow::server
