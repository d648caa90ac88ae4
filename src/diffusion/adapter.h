#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/cancel.h"
#include "graph/matrix.h"

namespace minnow {
class FileWatch;
}  // namespace minnow

namespace minnow::diffusion {

constexpr int kMaxAdapters = 16;
constexpr float kMaxAdapterStrength = 100;

/// PEFT saves an adapter as these two files.
constexpr const char* kPeftWeightsFile = "adapter_model.safetensors";
constexpr const char* kPeftSettingsFile = "adapter_config.json";

/// What an adapter adds to the output of one layer: scale * up * (down * x).
struct LowRankUpdate {
  std::string layer;                   // As layer_key() gives it.
  std::string tensor;                  // The name of `down` in the file, for messages.
  std::shared_ptr<const Matrix> down;  // [rank, inputs].
  std::shared_ptr<const Matrix> up;    // [outputs, rank].
  float scale = 1;
};

/// A LoRA file for the transformer. Its matrices stay in the file's mapping.
struct Adapter {
  /// Reads any of the namings in docs/adapters.md. Throws, naming the file and the tensor, for one
  /// that is no part of a low-rank update.
  [[nodiscard]] static std::shared_ptr<const Adapter> open(const std::filesystem::path& path,
                                                           const CancelToken* cancel = nullptr);

  std::string name;         // The file's, without its folder.
  std::string fingerprint;  // 16 hexadecimal digits, of all that determines its effect.
  std::vector<LowRankUpdate> updates;
  std::shared_ptr<FileWatch> file;  // Check it before trusting anything computed from the matrices.
};

struct AppliedAdapter {
  std::shared_ptr<const Adapter> adapter;
  float strength = 1;

  friend bool operator==(const AppliedAdapter&, const AppliedAdapter&) = default;
};

/// A module's name in diffusers, with underscores for its full stops, as some files spell it.
[[nodiscard]] std::string layer_key(std::string_view module);

}  // namespace minnow::diffusion
