#include "hub/gguf_variants.h"

#include <algorithm>
#include <array>
#include <map>
#include <regex>
#include <set>
#include <tuple>
#include <utility>

#include "base/ascii.h"
#include "base/gguf_names.h"
#include "hub/selection.h"

namespace minnow::hub {
namespace {

// The usual choice of llama.cpp and Ollama, and then by size.
constexpr auto kUsualQuants = std::to_array<std::string_view>(
    {"Q4_K_M", "Q4_K", "Q4_K_S", "Q4_0", "Q4_K_L", "IQ4_XS", "IQ4_NL", "Q4_1", "Q5_K_M", "Q5_K",
     "Q5_K_S", "Q5_0", "Q5_1", "Q6_K", "Q8_0"});

constexpr auto kUnreadQuants = std::to_array<std::string_view>(
    {"Q1", "Q2", "Q3", "IQ1", "IQ2", "IQ3", "TQ", "MXFP", "NVFP", "Q4_0_"});

constexpr std::string_view kDynamicMark = "UD-";  // Unsloth's, for its own mixtures of types.

// In capitals; empty if the file's name has none.
std::string quant_in(std::string_view path) {
  static const std::regex kQuant(
      "(?:^|[-._])((?:UD-)?(?:[IT]?Q[1-8](?:_[A-Z0-9]{1,3}){0,3}|B?FP?16|FP?32|(?:MX|NV)FP4))"
      "(?=$|[-._])");
  std::string name = gguf_model_name(path.substr(path.rfind('/') + 1));
  for (char& letter : name) {
    if (letter >= 'a' && letter <= 'z') letter = static_cast<char>(letter - 'a' + 'A');
  }
  std::string last;
  for (std::sregex_iterator found(name.begin(), name.end(), kQuant), end; found != end; ++found) {
    last = found->str(1);
  }
  return last;
}

std::string plain_quant_in(std::string_view path) {
  const std::string quant = quant_in(path);
  return quant.starts_with(kDynamicMark) ? quant.substr(kDynamicMark.size()) : quant;
}

// As far as its name tells.
bool is_readable(const GgufVariant& variant) {
  const std::string quant = plain_quant_in(variant.files[0].path);
  return std::ranges::none_of(kUnreadQuants, [&](auto start) { return quant.starts_with(start); });
}

int64_t size_of(const GgufVariant& variant) {
  int64_t bytes = 0;
  for (const RemoteFile& file : variant.files) bytes += file.size;
  return bytes;
}

// Of two with one quantisation, the plainer name comes first.
auto rank_of(const GgufVariant& variant) {
  const std::string& path = variant.files[0].path;
  const auto* usual = std::ranges::find(kUsualQuants, quant_in(path));
  return std::tuple(!variant.is_whole, !is_readable(variant), usual - kUsualQuants.begin(),
                    usual == kUsualQuants.end() ? size_of(variant) : 0, path.size());
}

// A label wins over a file's path or name, and those over a label less its mark.
const GgufVariant* named_variant(const std::vector<GgufVariant>& variants, std::string_view quant) {
  const std::string wanted = lower_case(quant);
  const auto first_that = [&](const auto& fits) {
    const auto found = std::ranges::find_if(variants, fits);
    return found == variants.end() ? nullptr : &*found;
  };
  const auto is_named = [&](const RemoteFile& file) {
    const std::string path = lower_case(file.path);
    return path == wanted || path.ends_with("/" + wanted) || gguf_model_name(path) == wanted;
  };
  const GgufVariant* found =
      first_that([&](const GgufVariant& one) { return lower_case(one.label) == wanted; });
  if (found != nullptr) return found;
  found =
      first_that([&](const GgufVariant& one) { return std::ranges::any_of(one.files, is_named); });
  if (found != nullptr) return found;
  return first_that([&](const GgufVariant& one) {
    return lower_case(plain_quant_in(one.files[0].path)) == wanted;
  });
}

std::string offer_of(const std::vector<GgufVariant>& variants) {
  constexpr size_t kMostBytes = 2000;
  std::string list;
  for (const GgufVariant& variant : variants) {
    if (!variant.is_whole || !is_readable(variant) || list.size() > kMostBytes) continue;
    list += fmt::format("{}{} ({:.1f} GB)", list.empty() ? "" : ", ", variant.label,
                        static_cast<double>(size_of(variant)) / 1e9);
  }
  return list.empty() ? "none of its GGUF files is whole and of a type that Minnow reads"
                      : "choose one of " + list;
}

// Another program may have made the snapshot, and stored no listing.
Listing known_files(const RepositoryCache& cache, const std::string& commit) {
  std::optional<Listing> listing = cache.listing(commit);
  return listing ? *std::move(listing) : cache.present_files(commit);
}

int64_t bytes_held(const RepositoryCache& cache, const std::string& commit,
                   const GgufVariant& variant) {
  int64_t bytes = 0;
  for (const RemoteFile& file : variant.files) bytes += cache.bytes_held(commit, file);
  return bytes;
}

CachedModel as_cached(const RepositoryCache& cache, const std::string& commit,
                      const GgufVariant& variant) {
  const auto is_held = [&](const RemoteFile& file) { return cache.holds(commit, file); };
  return {.name = variant.label,
          .commit = commit,
          .folder = cache.snapshot(commit) / variant.files[0].path,
          .bytes = bytes_held(cache, commit, variant),
          .complete = variant.is_whole && std::ranges::all_of(variant.files, is_held)};
}

// Pulling one QUANT moves `main`, which must not take the others' names from them.
std::vector<std::string> commits_meant(const RepositoryCache& cache, const ModelName& name) {
  std::vector<std::string> commits;
  if (const auto commit = cache.commit_of(name.revision_or_main())) commits.push_back(*commit);
  if (name.revision) return commits;
  std::set<std::string> of_other_revisions;
  for (const auto& [revision, commit] : cache.refs()) of_other_revisions.insert(commit);
  for (const std::string& commit : cache.commits()) {
    if (!of_other_revisions.contains(commit)) commits.push_back(commit);
  }
  return commits;
}

}  // namespace

std::vector<GgufVariant> gguf_variants(const Listing& listing) {
  std::map<std::string, Listing> by_first_part;
  for (const RemoteFile& file : listing) {
    if (!names_gguf_model(file.path)) continue;
    const auto split = SplitName::of(file.path);
    by_first_part[split ? split->path_of(1) : file.path].push_back(file);
  }
  std::multimap<decltype(rank_of({})), GgufVariant> ranked;
  for (auto& [first, files] : by_first_part) {
    std::ranges::sort(files, {}, &RemoteFile::path);
    const auto split = SplitName::of(first);
    const GgufVariant variant{first, files, std::ssize(files) == (split ? split->count : 1)};
    ranked.emplace(rank_of(variant), variant);
  }
  std::vector<GgufVariant> variants;
  std::set<std::string> taken{""};
  for (auto& [rank, variant] : ranked) {
    const std::string quant = quant_in(variant.label);
    if (taken.insert(quant).second) variant.label = quant;
    variants.push_back(std::move(variant));
  }
  return variants;
}

bool means_gguf(const ModelName& name, const Listing& listing, const Settings& settings) {
  if (settings.choose_files || !settings.only_prefix.empty()) return false;
  const auto is_model = [](const RemoteFile& file) { return names_gguf_model(file.path); };
  return !name.quant.empty() ||
         (std::ranges::any_of(listing, is_model) && needed_files(listing).empty());
}

GgufVariant choose_variant(const Listing& listing, std::string_view quant) {
  const std::vector<GgufVariant> variants = gguf_variants(listing);
  if (variants.empty()) {
    throw Error(ErrorCode::kNotFound, "it has no GGUF files; leave out ':{}'", quant);
  }
  const GgufVariant* chosen = quant.empty() ? variants.data() : named_variant(variants, quant);
  if (chosen == nullptr) {
    throw Error(ErrorCode::kNotFound, "it has no GGUF file for '{}'; {}", quant,
                offer_of(variants));
  }
  if (!chosen->is_whole || !is_readable(*chosen)) {
    throw Error(
        ErrorCode::kUnsupported, "{} {}; {}", chosen->label,
        chosen->is_whole ? "is of a type that Minnow does not read" : "lacks some of its files",
        offer_of(variants));
  }
  return *chosen;
}

std::vector<CachedModel> cached_variants(const RepositoryCache& cache, const std::string& commit) {
  std::vector<CachedModel> models;
  for (const GgufVariant& variant : gguf_variants(known_files(cache, commit))) {
    CachedModel model = as_cached(cache, commit, variant);
    // A blob may be another snapshot's.
    const auto was_begun = [&](const RemoteFile& file) {
      return cache.holds(commit, file) || size_on_disk(cache.partial_blob(file)) > 0;
    };
    if (std::ranges::any_of(variant.files, was_begun)) models.push_back(std::move(model));
  }
  return models;
}

std::optional<CachedModel> find_variant(const RepositoryCache& cache, const ModelName& name,
                                        const Settings& settings) {
  for (const std::string& commit : commits_meant(cache, name)) {
    const Listing listing = known_files(cache, commit);
    if (!means_gguf(name, listing, settings)) return std::nullopt;
    const std::vector<GgufVariant> variants = gguf_variants(listing);
    const GgufVariant* named = name.quant.empty() ? nullptr : named_variant(variants, name.quant);
    for (const GgufVariant& variant : variants) {
      if (name.quant.empty() ? !is_readable(variant) : &variant != named) continue;
      if (CachedModel model = as_cached(cache, commit, variant); model.complete) return model;
    }
  }
  return std::nullopt;
}

std::optional<int64_t> remove_variant(const RepositoryCache& cache, const ModelName& name) {
  std::optional<int64_t> freed;
  for (const std::string& commit : name.revision ? commits_meant(cache, name) : cache.commits()) {
    const std::vector<GgufVariant> variants = gguf_variants(known_files(cache, commit));
    const GgufVariant* variant = named_variant(variants, name.quant);
    if (variant == nullptr || bytes_held(cache, commit, *variant) == 0) continue;
    freed = freed.value_or(0) + cache.remove_files(commit, variant->files);
  }
  return freed;
}

}  // namespace minnow::hub
