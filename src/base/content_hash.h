#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "base/bytes.h"
#include "base/cancel.h"

namespace minnow {

/// hash_bytes() for data of any size: it is read in pieces, and does not become resident. The
/// values are stored in files, so they must never change.
[[nodiscard]] uint64_t hash_content(const Bytes& data, uint64_t seed, const CancelToken* cancel);
[[nodiscard]] uint64_t hash_file(const std::filesystem::path& file, uint64_t seed,
                                 const CancelToken* cancel);

/// As it is stored.
[[nodiscard]] std::string hash_digits(uint64_t hash);

}  // namespace minnow
