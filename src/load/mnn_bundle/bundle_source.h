#pragma once

#include <utility>

#include "load/mnn_bundle/bundle.h"
#include "load/source.h"

namespace minnow::load {

/// An MNN bundle, which holds its own graph.
class BundleSource final : public Source {
 public:
  explicit BundleSource(Bundle bundle) : bundle_(std::move(bundle)) {}

  [[nodiscard]] llm::ModelFiles files() const override;
  [[nodiscard]] std::vector<std::filesystem::path> config_files() const override;
  [[nodiscard]] std::vector<std::string> ignored_keys() const override;
  [[nodiscard]] llm::StoredSettings read_settings(const Monitor& monitor) const override;
  [[nodiscard]] text::Tokenizer read_tokenizer() const override;
  [[nodiscard]] llm::ChatFormat read_chat_format(const text::Tokenizer& tokenizer) const override;
  [[nodiscard]] llm::ModelParts read_parts(const llm::Settings& settings,
                                           const std::shared_ptr<Backend>& backend,
                                           const Monitor& monitor) const override;

 private:
  Bundle bundle_;
};

[[nodiscard]] std::shared_ptr<const Source> open_bundle(const std::filesystem::path& path,
                                                        const Monitor& monitor = {});

}  // namespace minnow::load
