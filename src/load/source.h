#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "llm/model.h"

// From a path to a Model, whatever the format of its files:
//
//   const auto source = open_source("models/qwen");
//   const Settings settings = llm::resolve_settings(source->read_settings({}), flags);
//   const auto model = load_model(*source, settings, backend);
//
// A format is a class that implements Source, and a row of the table in source.cpp.

namespace minnow::load {

/// A chat model on disk. Each method reads only what it needs.
class Source {
 public:
  virtual ~Source() = default;

  [[nodiscard]] virtual llm::ModelFiles files() const = 0;
  /// Those that hold its settings and its description, and are not mapped. They may be missing.
  [[nodiscard]] virtual std::vector<std::filesystem::path> config_files() const = 0;
  /// The keys in those that Minnow knows, and has no use for.
  [[nodiscard]] virtual std::vector<std::string> ignored_keys() const = 0;

  [[nodiscard]] virtual llm::StoredSettings read_settings(const Monitor& monitor) const = 0;
  [[nodiscard]] virtual text::Tokenizer read_tokenizer() const = 0;
  [[nodiscard]] virtual llm::ChatFormat read_chat_format(
      const text::Tokenizer& tokenizer) const = 0;
  /// Weights are mapped, not read, and the parts may outlive the source. `backend` is for encoders
  /// of media. Damaged or inconsistent files throw kBadModel, naming one.
  [[nodiscard]] virtual llm::ModelParts read_parts(const llm::Settings& settings,
                                                   const std::shared_ptr<Backend>& backend,
                                                   const Monitor& monitor) const = 0;
};

/// `path` is a model's folder, its config.json or its GGUF file.
[[nodiscard]] std::shared_ptr<const Source> open_source(const std::filesystem::path& path,
                                                        const Monitor& monitor = {});

[[nodiscard]] std::shared_ptr<const llm::Model> load_model(const Source& source,
                                                           llm::Settings settings,
                                                           std::shared_ptr<Backend> backend,
                                                           const Monitor& monitor = {});

/// Refuses what load_model() would, short of reading weights.
[[nodiscard]] llm::ModelFacts inspect_model(const Source& source, const llm::Settings& settings,
                                            const std::shared_ptr<Backend>& backend);

}  // namespace minnow::load
