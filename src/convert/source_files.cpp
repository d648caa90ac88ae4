#include "convert/source_files.h"

#include <fmt/format.h>

#include "base/content_hash.h"
#include "base/hash.h"
#include "convert/output_folder.h"
#include "load/checkpoint/tensor_names.h"

namespace minnow::convert {

uint64_t hash_weights(const load::Component& part, FunctionRef<bool(std::string_view)> counts,
                      uint64_t seed, const CancelToken* cancel) {
  for (const auto& [name, tensor] : part.tensors.all()) {
    if (!counts(name)) continue;
    const std::string label =
        fmt::format("{} {} {}", name, tensor.dtype, fmt::join(tensor.shape, " "));
    seed = hash_content(tensor.data, hash_text(label, seed), cancel);
  }
  return seed;
}

uint64_t hash_model(const load::Checkpoint& checkpoint, const CancelToken* cancel) {
  const auto counts = [](std::string_view name) {
    return name.starts_with("model.") || name.starts_with(load::kOutputPrefix);
  };
  return hash_weights(checkpoint, counts, 0, cancel);
}

std::filesystem::perms widest_mode(const load::Component& part) {
  std::error_code ignored;
  const auto mode_of = [&](const std::filesystem::path& path) {
    return std::filesystem::status(path, ignored).permissions();
  };
  std::filesystem::perms mode = std::filesystem::perms::all;
  for (const std::filesystem::path& file : safetensors::weight_files(part.folder))
    mode &= mode_of(file);
  // The bundle's group may not be the source's, so a group's rights alone count for nothing.
  const bool is_public =
      (mode & std::filesystem::perms::others_read) != std::filesystem::perms::none &&
      (mode_of(part.folder) & std::filesystem::perms::others_exec) != std::filesystem::perms::none;
  return is_public ? mode | kOwnerOnlyFile : kOwnerOnlyFile;
}

}  // namespace minnow::convert
