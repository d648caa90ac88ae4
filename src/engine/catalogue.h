#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "engine/footprint.h"

// A short list of published models to start from. It needs no network.

namespace minnow::engine {

struct ListedModel {
  std::string_view name;  // On Hugging Face.
  std::string_view kind;  // "chat", "embedding", "reranker" or "image".
  ModelForm form = ModelForm::kQuantised;
  int64_t bytes = 0;  // As published when it was listed.
  std::string_view good_for;

  /// With its prefix; empty if it is not known to be there.
  [[nodiscard]] std::string modelscope_name() const;
};

[[nodiscard]] std::span<const ListedModel> catalogue();

/// A listed model, as it would be on this machine.
struct Offer {
  const ListedModel* model = nullptr;
  Footprint footprint;
  std::string shortfall;  // Empty if it fits.
  bool downloaded = false;
};

/// Those whose name, kind or description has each of `words`, in any case.
[[nodiscard]] std::vector<Offer> offers(std::span<const std::string> words = {});

[[nodiscard]] Json offers_json(std::span<const std::string> words = {});

}  // namespace minnow::engine
