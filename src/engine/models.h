#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "llm/model.h"
#include "load/source.h"

// From what a user calls a model to a loaded one.

namespace minnow::engine {

/// Hears, in a sentence or two, what a download or a conversion that is about to start will take.
using Notice = std::function<void(std::string_view)>;

struct ModelRequest {
  /// A bundle's folder or config.json, a checkpoint's folder, or a hub name
  /// (`owner/name[@revision]`). A path that exists wins over a name.
  std::string model;
  llm::Overrides flags;
  bool offline = false;
  bool use_profile = true;  // Whether what `minnow tune` saved applies.
  Notice on_notice;
};

/// What a model is wanted for, so that one of another kind is not downloaded in vain.
enum class ModelUse : uint8_t { kAny, kChat, kPictures, kEmbedding, kReranking, kConversion };

/// The path itself, or the folder that a hub name is downloaded to. It may be a checkpoint.
[[nodiscard]] std::filesystem::path locate(const ModelRequest& request, const Monitor& monitor,
                                           ModelUse use = ModelUse::kAny);

/// Downloads a chat model if need be, and tells whether it is a checkpoint before its first use.
[[nodiscard]] bool awaits_conversion(const ModelRequest& request, const Monitor& monitor);

/// The refusal of an image model where a chat model is needed.
[[nodiscard]] Error picture_model_error(std::string_view name);

/// A model's files with the settings in force for them, and the back end that they choose.
struct OpenedModel {
  std::shared_ptr<const load::Source> source;
  llm::Settings settings;
  std::shared_ptr<Backend> backend;
  std::filesystem::path profile;     // The tuned profile that was applied; empty if none was.
  std::filesystem::path checkpoint;  // The folder of the one that was asked for, if one was.

  [[nodiscard]] llm::ModelFiles files() const { return source->files(); }
  [[nodiscard]] std::vector<std::string> ignored_keys() const { return source->ignored_keys(); }
  /// Reads no weight.
  [[nodiscard]] llm::ModelFacts inspect() const;
  [[nodiscard]] std::shared_ptr<const llm::Model> load(const Monitor& monitor = {}) const;
  /// Notices a change to the files that a loaded model does not watch, since they are not mapped.
  [[nodiscard]] std::shared_ptr<FileWatch> watch_unmapped_files() const;
};

/// Downloads and quantises as needed, and otherwise reads no weights. A back end named in
/// `flags` must be usable; one named by a file gives way to the CPU.
[[nodiscard]] OpenedModel open_model(const ModelRequest& request, const Monitor& monitor = {});

[[nodiscard]] std::shared_ptr<const llm::Model> load_model(const ModelRequest& request,
                                                           const Monitor& monitor = {});

/// The same, except that a checkpoint runs unquantised, which suits scoring.
[[nodiscard]] std::shared_ptr<const llm::Model> load_as_stored(const ModelRequest& request,
                                                               const Monitor& monitor = {});

/// Reads only the tokenizer, and converts nothing.
[[nodiscard]] text::Tokenizer load_tokenizer(const ModelRequest& request,
                                             const Monitor& monitor = {});

/// Throws kInvalidArgument for a flag that would be wrong with any model.
void validate(const llm::Overrides& flags);
/// The same, and kUnsupported for a back end that cannot be used.
void validate_before_download(const llm::Overrides& flags);

}  // namespace minnow::engine
