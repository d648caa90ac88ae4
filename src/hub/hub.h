#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/monitor.h"

// Models from a Hugging Face hub, kept in the cache that `huggingface_hub` uses.
// Those from ModelScope are kept in a cache of the same layout.
// A `name` is `owner/name`, with an optional `@revision`: a branch, a tag or a commit.
// `owner/name:QUANT` picks one of its GGUF models, whose first file then stands for the folder.

namespace minnow::hub {

/// Whether `text` has the form of a name. Every function below refuses one that does not.
[[nodiscard]] bool is_model_name(std::string_view text);

struct Plan;

enum class Service : uint8_t { kHuggingFace, kModelScope };

/// What users write before a name to mean that service's model. The functions below take none.
[[nodiscard]] constexpr std::string_view name_prefix(Service service) {
  return service == Service::kModelScope ? "modelscope:" : "";
}

struct Settings {
  Service service = Service::kHuggingFace;
  std::string endpoint = "https://huggingface.co";
  std::filesystem::path cache;
  std::string token;      // Sent to the endpoint's own scheme, host and port, and nowhere else.
  std::string ca_file;    // Empty for the system's certificates.
  std::string ca_folder;  // Likewise.
  bool offline = false;
  double listing_timeout_s = 10;   // The longest silence while asking what a model holds.
  double download_timeout_s = 10;  // And while fetching a file.
  double first_retry_s = 0.5;      // Each further wait is twice as long.
  bool patient = true;      // If not, it tries again only after a failure that brought new bytes.
  std::string only_prefix;  // Of the needed files, those whose paths begin otherwise are left out.
  /// If set, the needed files are those that it picks from all the commit's paths, and not a
  /// model's.
  std::function<std::vector<std::string>(const std::vector<std::string>&)> choose_files;
  /// Called before any file is fetched or written. What it throws ends the download.
  std::function<void(const Plan&)> vet_plan;
  /// Given the snapshot's folder, which by then has its config.json or model_index.json, before the
  /// first safetensors file is fetched. What it throws ends the download.
  std::function<void(const std::filesystem::path&)> vet_checkpoint;
  /// Given each file in the snapshot that this download has fetched, and not merely found.
  std::function<void(const std::filesystem::path&)> on_fetched;

  /// From HF_HOME, HF_HUB_CACHE, HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE and the others that
  /// docs/models.md lists.
  [[nodiscard]] static Settings from_environment();
  /// The same for ModelScope, which has its own endpoint and cache, and is sent no token.
  [[nodiscard]] static Settings for_modelscope();

  /// For messages: the variables that set `endpoint` and `cache`.
  [[nodiscard]] const char* endpoint_variable() const;
  [[nodiscard]] const char* cache_variable() const;
};

struct RemoteFile {
  std::string path;  // Relative, and free of "..".
  int64_t size = 0;
  std::string git_sha1;
  std::string sha256;  // Only for a large file; git_sha1 then belongs to its pointer.
  std::string xet_hash;
};

/// What a download would fetch.
struct Plan {
  std::string name;
  std::string commit;
  std::vector<RemoteFile> listing;  // Every file of the commit, needed or not.
  int64_t total_bytes = 0;          // Of the needed files.
  int64_t missing_bytes = 0;        // Of those, what the cache lacks.
  std::string token_refusal;        // Why the hub would not take the token, if it would not.

  /// Whether the commit has a file at that path.
  [[nodiscard]] bool has(std::string_view path) const;
  /// Whether the needed files are an MNN bundle, rather than a checkpoint.
  [[nodiscard]] bool is_bundle() const;
};

struct CachedModel {
  std::string name;  // With a revision, unless that is `main`.
  std::string commit;
  std::filesystem::path folder;
  int64_t bytes = 0;      // Of the needed files, parts of unfinished ones included.
  bool complete = false;  // Otherwise fetch() would go on with the download.
};

/// The model's folder: from the cache, with no use of the network, if it is complete there; else
/// downloaded. Throws kNotFound (missing, gated, or absent while offline), kUnsupported (no model
/// among its files), kNetwork or kIo, each saying what to do. An interrupted download resumes.
[[nodiscard]] std::filesystem::path fetch(std::string_view name, const Settings& settings,
                                          const Monitor& monitor = {});

/// The folder if the cache holds every needed file. It never uses the network.
[[nodiscard]] std::optional<std::filesystem::path> find_cached(std::string_view name,
                                                               const Settings& settings);

/// Whether the cache has what looks like the whole model, from a program that stores no listing.
[[nodiscard]] bool has_unlisted(std::string_view name, const Settings& settings);

/// Asks the hub for the revision's present commit and its files. It writes nothing.
[[nodiscard]] Plan plan_download(std::string_view name, const Settings& settings,
                                 const Monitor& monitor = {});

/// Checks the hashes of the files already cached, fetches those that are missing or damaged, and
/// then points the revision at the plan's commit. Returns the model's folder.
std::filesystem::path download(const Plan& plan, const Settings& settings,
                               const Monitor& monitor = {});

/// The cached snapshots that hold a bundle or a safetensors checkpoint, and each cached GGUF
/// model, sorted by name.
[[nodiscard]] std::vector<CachedModel> list_cached(const Settings& settings);

/// The cached snapshots that hold no model, but safetensors files or parts of them.
[[nodiscard]] std::vector<CachedModel> list_cached_adapters(const Settings& settings);

/// Deletes one revision, or with none given all of them, and returns the bytes freed. Throws
/// kNotFound if it is not cached, kIo while another process is downloading it, and
/// kInvalidArgument if one revision would take GGUF files that the name does not mean.
int64_t remove_cached(std::string_view name, const Settings& settings);

}  // namespace minnow::hub
