#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace minnow::test {

/// Writes tokenizer.json and tokenizer_config.json, and returns the ids of the added tokens.
std::map<std::string, int64_t> write_tiny_tokenizer(const std::filesystem::path& folder,
                                                    const std::string& family);

}  // namespace minnow::test
