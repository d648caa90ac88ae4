#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/cache.h"
#include "hub/names.h"

// A repository of GGUF files holds one model several times over, and `owner/name:QUANT` picks one.

namespace minnow::hub {

struct GgufVariant {
  /// What picks it: the quantisation in its name, such as "Q4_K_M", or else its path.
  std::string label;
  Listing files;          // Several, in order, if it is split.
  bool is_whole = false;  // Whether those are all its parts.
};

/// The best default first.
[[nodiscard]] std::vector<GgufVariant> gguf_variants(const Listing& listing);

/// Whether the name means a GGUF file of the listing. A bundle or a checkpoint wins, unless the
/// name has a QUANT.
[[nodiscard]] bool means_gguf(const ModelName& name, const Listing& listing,
                              const Settings& settings);

/// The one to download. Throws, listing those that there are, if there is none that Minnow reads.
[[nodiscard]] GgufVariant choose_variant(const Listing& listing, std::string_view quant);

/// Those of which the snapshot has any part, each with its label for a name.
[[nodiscard]] std::vector<CachedModel> cached_variants(const RepositoryCache& cache,
                                                       const std::string& commit);

/// The whole one that the name leads to. With no QUANT, it is the best default among the cached.
[[nodiscard]] std::optional<CachedModel> find_variant(const RepositoryCache& cache,
                                                      const ModelName& name,
                                                      const Settings& settings);

/// Deletes the name's QUANT, from every snapshot if it has no revision. Returns the bytes freed, or
/// nothing if no part of it was there.
[[nodiscard]] std::optional<int64_t> remove_variant(const RepositoryCache& cache,
                                                    const ModelName& name);

}  // namespace minnow::hub
