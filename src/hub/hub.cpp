#include "hub/hub.h"

#include <algorithm>

#include "base/foreign_formats.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/gguf_variants.h"
#include "hub/names.h"
#include "hub/remote.h"
#include "hub/selection.h"

namespace minnow::hub {
namespace {

namespace fs = std::filesystem;

/// Runs `work`, and puts the model's name before the message of what it throws.
template <typename Work>
auto about(std::string_view name, const Settings& settings, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    throw error.within(fmt::format("{}{}", name_prefix(settings.service), name));
  }
}

bool holds_all(const RepositoryCache& cache, const std::string& commit, const Listing& files) {
  return !files.empty() && std::all_of(files.begin(), files.end(), [&](const RemoteFile& file) {
    return cache.holds(commit, file) || is_supplement(file.path);
  });
}

/// A snapshot that another program made without storing the commit's listing.
std::optional<fs::path> find_unlisted(const ModelName& name, const Settings& settings) {
  const RepositoryCache cache(settings.cache, name.repository);
  const auto commit = cache.commit_of(name.revision_or_main());
  if (!name.quant.empty()) return {};
  if (!commit || cache.listing(*commit) || !looks_whole(cache.present_files(*commit))) return {};
  return cache.snapshot(*commit);
}

/// Empty if the snapshot holds no model.
std::optional<CachedModel> describe(const RepositoryCache& cache, const std::string& commit) {
  const std::optional<Listing> listing = cache.listing(commit);
  const Listing files = needed_files(listing ? *listing : cache.present_files(commit));
  if (files.empty()) return std::nullopt;
  CachedModel model{.commit = commit, .folder = cache.snapshot(commit)};
  for (const RemoteFile& file : files) model.bytes += cache.bytes_held(commit, file);
  model.complete = listing ? holds_all(cache, commit, files) : looks_whole(files);
  return model;
}

/// The shortest name that leads to the commit.
std::string name_of(const std::string& repository, const RepositoryCache& cache,
                    const std::string& commit) {
  if (cache.commit_of("main") == commit) return repository;
  for (const auto& [revision, target] : cache.refs()) {
    if (target == commit) return fmt::format("{}@{}", repository, revision);
  }
  return fmt::format("{}@{}", repository, commit);
}

/// Adds the snapshot's GGUF files, each under the shortest name that leads to it.
void list_variants(const std::string& repository, const RepositoryCache& cache,
                   const std::string& commit, std::vector<CachedModel>& models) {
  for (CachedModel& model : cached_variants(cache, commit)) {
    ModelName name{.repository = repository, .quant = model.name};
    const std::optional<CachedModel> found = find_variant(cache, name, {});
    if (!found || found->commit != commit) {
      name.revision = parse_name(name_of(repository, cache, commit)).revision;
    }
    if (found && found->commit != commit && !name.revision) name.revision = commit;
    model.name = name.text();
    models.push_back(std::move(model));
  }
}

/// With the QUANT that it means, if it means a GGUF file. One that is cached stays the default.
std::string settled_name(ModelName name, const Listing& listing, const Settings& settings) {
  if (name.quant.empty() && means_gguf(name, listing, settings)) {
    const auto cached = find_variant({settings.cache, name.repository}, name, settings);
    const std::vector<GgufVariant> offered = gguf_variants(listing);
    const bool stays = cached && std::ranges::count(offered, cached->name, &GgufVariant::label) > 0;
    name.quant = stays ? cached->name : choose_variant(listing, "").label;
  }
  return name.text();
}

/// A snapshot goes whole, so it must hold no model but the one that `name` means.
void refuse_if_shared(const RepositoryCache& cache, const std::string& commit, ModelName name,
                      const Settings& settings) {
  const std::vector<CachedModel> variants = cached_variants(cache, commit);
  if (variants.empty() || (variants.size() == 1 && !describe(cache, commit))) return;
  std::string others;
  for (const CachedModel& variant : variants) {
    name.quant = variant.name;
    others += fmt::format("{}{}{}", others.empty() ? "" : ", ", name_prefix(settings.service),
                          name.text());
  }
  throw Error(ErrorCode::kInvalidArgument,
              "its GGUF files would go with it; delete each by its own name first: {}", others);
}

[[noreturn]] void refuse_listing(const Listing& listing) {
  std::string found;
  for (const RemoteFile& file : listing) {
    const std::string_view format = file.path == "adapter_config.json"
                                        ? "part of an adapter, to be merged into its base model"
                                        : foreign_format_by_name(file.path);
    if (format.empty()) continue;
    found = fmt::format(" ({} is {})", file.path, format);
    break;
  }
  throw Error(ErrorCode::kUnsupported,
              "its {} files hold neither an MNN bundle nor a safetensors checkpoint, nor a GGUF "
              "model{}; look for a copy of the model in one of those formats",
              listing.size(), found);
}

}  // namespace

bool Plan::has(std::string_view path) const {
  return std::ranges::count(listing, path, &RemoteFile::path) > 0;
}

bool Plan::is_bundle() const {
  return std::ranges::any_of(files_to_fetch(*this, {}),
                             [](const RemoteFile& file) { return file.path.ends_with(".mnn"); });
}

std::optional<fs::path> find_cached(std::string_view name, const Settings& settings) {
  const ModelName parsed = parse_name(name);
  const RepositoryCache cache(settings.cache, parsed.repository);
  if (const auto variant = find_variant(cache, parsed, settings)) return variant->folder;
  const auto commit = cache.commit_of(parsed.revision_or_main());
  const auto listing = commit && parsed.quant.empty() ? cache.listing(*commit) : std::nullopt;
  if (!listing || !holds_all(cache, *commit, files_to_fetch(*listing, settings))) {
    return std::nullopt;
  }
  return cache.snapshot(*commit);
}

bool has_unlisted(std::string_view name, const Settings& settings) {
  return find_unlisted(parse_name(name), settings).has_value();
}

Plan plan_download(std::string_view name, const Settings& settings, const Monitor& monitor) {
  const ModelName parsed = parse_name(name);
  return about(name, settings, [&] {
    const RepositoryCache cache(settings.cache, parsed.repository);
    Remote remote(parsed.repository, settings, monitor);
    Plan plan{std::string(name)};
    remote.look_up(parsed.revision_or_main(), plan);
    plan.token_refusal = remote.http().token_refusal();
    plan.name = settled_name(parsed, plan.listing, settings);
    const Listing files = files_to_fetch(plan, settings);
    if (files.empty()) refuse_listing(plan.listing);
    for (const RemoteFile& file : files) {
      plan.total_bytes += file.size;
      plan.missing_bytes += file.size - cache.bytes_held(plan.commit, file);
    }
    return plan;
  });
}

fs::path download(const Plan& plan, const Settings& settings, const Monitor& monitor) {
  const ModelName parsed = parse_name(plan.name);
  MINNOW_ASSERT(is_sha1(plan.commit));
  if (settings.vet_plan) settings.vet_plan(plan);
  return about(plan.name, settings, [&] {
    for (const RemoteFile& file : plan.listing) validate(file);
    const RepositoryCache cache(settings.cache, parsed.repository);
    const std::string revision = parsed.revision_or_main();
    cache.prepare(plan.commit, plan.listing);
    // An earlier snapshot keeps the name, and stays usable, until this one is whole.
    if (!cache.commit_of(revision)) cache.set_ref(revision, plan.commit);
    download_files(parsed.repository, plan, settings, monitor);
    // Nor does a few files' snapshot take the name from a whole model.
    const bool is_few = !settings.only_prefix.empty() ||
                        (!parsed.quant.empty() && !needed_files(plan.listing).empty());
    const ModelName whole{parsed.repository, parsed.revision};
    if (!is_few || !find_cached(whole.text(), {.cache = settings.cache})) {
      cache.set_ref(revision, plan.commit);
    }
    if (parsed.quant.empty()) return cache.snapshot(plan.commit);
    return cache.snapshot(plan.commit) / files_to_fetch(plan, settings).at(0).path;
  });
}

fs::path fetch(std::string_view name, const Settings& settings, const Monitor& monitor) {
  if (auto folder = find_cached(name, settings)) return *folder;
  Plan plan;
  try {
    plan = plan_download(name, settings, monitor);
  } catch (const Error& error) {
    const auto folder = find_unlisted(parse_name(name), settings);
    if (!folder || error.code() == ErrorCode::kCancelled) throw;
    monitor.warn(
        fmt::format("{}: using the cached files, which could not be checked with the hub", name));
    return *folder;
  }
  return download(plan, settings, monitor);
}

std::vector<CachedModel> list_cached(const Settings& settings) {
  std::vector<CachedModel> models;
  for (const std::string& repository : RepositoryCache::repositories(settings.cache)) {
    const RepositoryCache cache(settings.cache, repository);
    for (const std::string& commit : cache.commits()) {
      const size_t before = models.size();
      list_variants(repository, cache, commit, models);
      std::optional<CachedModel> model = describe(cache, commit);
      if (!model || (model->bytes == 0 && models.size() > before)) continue;
      model->name = name_of(repository, cache, commit);
      models.push_back(std::move(*model));
    }
  }
  std::sort(models.begin(), models.end(),
            [](const CachedModel& a, const CachedModel& b) { return a.name < b.name; });
  return models;
}

std::vector<CachedModel> list_cached_adapters(const Settings& settings) {
  std::vector<CachedModel> found;
  for (const std::string& repository : RepositoryCache::repositories(settings.cache)) {
    const RepositoryCache cache(settings.cache, repository);
    for (const std::string& commit : cache.commits()) {
      if (describe(cache, commit)) continue;
      CachedModel adapters{name_of(repository, cache, commit), commit, cache.snapshot(commit)};
      adapters.complete = true;
      for (const RemoteFile& file : cache.listing(commit).value_or(cache.present_files(commit))) {
        if (!file.path.ends_with(".safetensors")) continue;
        const int64_t held = cache.bytes_held(commit, file);
        adapters.bytes += held;
        if (held > 0 && !cache.holds(commit, file)) adapters.complete = false;
      }
      if (adapters.bytes > 0) found.push_back(std::move(adapters));
    }
  }
  return found;
}

int64_t remove_cached(std::string_view name, const Settings& settings) {
  const ModelName parsed = parse_name(name);
  return about(name, settings, [&] {
    const RepositoryCache cache(settings.cache, parsed.repository);
    const auto commit = parsed.revision ? cache.commit_of(*parsed.revision) : std::nullopt;
    if (const auto freed = parsed.quant.empty() ? std::nullopt : remove_variant(cache, parsed)) {
      return *freed;
    }
    std::error_code error;
    if (!parsed.quant.empty() || (parsed.revision && !commit) ||
        !fs::exists(commit ? cache.snapshot(*commit) : cache.folder(), error)) {
      throw Error(ErrorCode::kNotFound, "it is not in {}; `minnow list` shows what is",
                  settings.cache.string());
    }
    if (commit && cache.remove_alias(*parsed.revision)) return int64_t{0};
    if (commit) refuse_if_shared(cache, *commit, parsed, settings);
    return cache.remove(commit);
  });
}

}  // namespace minnow::hub
