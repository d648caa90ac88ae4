#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "llm/model_parts.h"
#include "llm/settings.h"

// What `minnow tune` found for one model on one device, and where it is kept.

namespace minnow::tune {

/// What is unset was not measured, or does not apply.
struct Choices {
  std::optional<std::string> backend;
  std::optional<int> threads;
  std::optional<int> decode_threads;
  std::optional<int64_t> chunk;
  std::optional<std::string> draft;  // "auto" or "off".
  std::optional<int> draft_depth;

  [[nodiscard]] llm::Overrides overrides() const;
  bool operator==(const Choices&) const = default;
};

struct Measurement {
  std::string setting;
  std::string value;
  double result = 0;
  std::string unit;
  bool chosen = false;
};

struct Profile {
  std::string device;
  std::string model;
  Choices choices;
  std::vector<Measurement> measurements;  // Written for people; never read back.
  std::filesystem::path file;             // Not part of its contents.
};

/// One for this device and model, with nothing chosen. Its file is empty if there is no home
/// folder. A model is known by its graph and the size of its weights, so it may be moved.
[[nodiscard]] Profile blank_profile(const llm::ModelFiles& files);

[[nodiscard]] Json to_json(const Profile& profile);
/// Throws kInvalidArgument, with the reason, unless it is whole and of this version.
[[nodiscard]] Profile parse_profile(const Json& stored);

void save_profile(const Profile& profile);
/// Nothing if there is none. One that is damaged, or made elsewhere, is ignored with a warning.
[[nodiscard]] std::optional<Profile> load_profile(const llm::ModelFiles& files,
                                                  const Monitor& monitor = {});

}  // namespace minnow::tune
