#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "engine/footprint.h"
#include "engine/models.h"

namespace minnow::engine {

/// What the hub's listing and a model's settings say of it, before its weights are fetched.
struct Preview {
  std::string name;  // In full.
  std::string commit;
  std::string kind;                      // As ListedModel has it.
  std::map<std::string, int64_t> files;  // The sizes of those that would be fetched.
  Footprint footprint;
  std::string shortfall;  // Empty if it fits this machine.
  std::string refusal;    // Why Minnow could not run it, if its settings show that.

  // These are unset where the settings do not say.
  std::string model_type;
  std::optional<int64_t> layers;
  std::optional<int64_t> width;
  std::optional<int64_t> vocabulary;
  std::optional<int64_t> trained_length;
  bool sees_images = false;
};

/// Nothing if there is nothing to download, or if Minnow is offline. It fetches only a few small
/// files, and keeps none.
[[nodiscard]] std::optional<Preview> preview_download(const ModelRequest& request,
                                                      const Monitor& monitor);

}  // namespace minnow::engine
