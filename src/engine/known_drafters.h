#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/models.h"

// The published drafters that `--draft auto` knows: a family's smallest model, or an MTP head that
// is kept in another repository.
//
// A model whose hub name is in the table is paired with one. `HuggingFaceTB/SmolLM2-1.7B-Instruct`
// is paired with `HuggingFaceTB/SmolLM2-135M-Instruct`, which is therefore fetched with it. Any
// other model, such as a conversion or a fine-tune of that one, fetches nothing, but may use a
// drafter that is in the cache already. No choice made here can change a reply.

namespace minnow::engine {

struct KnownDrafter {
  std::string_view name;  // On the hub.
  bool is_head = false;   // If so, only the repository's `mtp*` files are wanted.
  // These mark its family.
  std::string_view model_type;
  int64_t vocabulary = 0;
  std::vector<std::string_view> models;  // Those that it is paired with.

  /// With its revision, so that no folder can be taken for it.
  [[nodiscard]] std::string hub_name() const { return std::string(name) + "@main"; }
};

/// Null unless the hub name, at any revision, is paired with one.
[[nodiscard]] const KnownDrafter* drafter_paired_with(std::string_view name);

struct DrafterChoice {
  const KnownDrafter* drafter = nullptr;
  bool is_paired = false;
  std::optional<std::filesystem::path> folder;  // Unset unless the cache has it.
};

/// The known drafter for `model`, as the user called it, under these settings. Whether the files
/// really fit the model shows only when they are loaded.
[[nodiscard]] std::optional<DrafterChoice> choose_known_drafter(const std::string& model,
                                                                const llm::Settings& settings,
                                                                const llm::ModelFacts& facts);

/// Roughly, from the sizes of a bundle's or a checkpoint's files.
[[nodiscard]] int64_t estimate_parameters(const std::filesystem::path& folder);

/// Downloads the drafter that the request's model is paired with, if `settings` would use it and
/// the cache lacks it. A failure is only a warning, and is not repeated for a day.
void fetch_known_drafter(const ModelRequest& request, const llm::Settings& settings,
                         const Monitor& monitor);

/// The same for `minnow pull`, which always asks the hub. Returns whether it succeeded.
bool pull_known_drafter(const KnownDrafter& drafter, const Monitor& monitor);

}  // namespace minnow::engine
