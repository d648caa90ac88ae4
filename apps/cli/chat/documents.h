#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace minnow::cli {

constexpr int64_t kMaxDocumentBytes = int64_t{16} << 20;

/// A text file's `bytes` as part of a message: its name, its text in a fence that nothing in it can
/// close, and an empty line. What is not text is refused.
[[nodiscard]] std::string quote_document(std::string_view name, std::string bytes,
                                         std::string_view encoding);

}  // namespace minnow::cli
