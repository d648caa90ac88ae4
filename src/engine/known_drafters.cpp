#include "engine/known_drafters.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/hash.h"
#include "engine/downloads.h"
#include "engine/model_names.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

// A model must be so many times the size of a small one, or the guesses cost what they save.
constexpr int64_t kLeastSizeRatio = 5;
// The models of one family pad their vocabulary to different lengths.
constexpr int64_t kVocabularyPadding = 256;
constexpr std::chrono::hours kPauseAfterFailure(24);

const std::vector<KnownDrafter>& known_drafters() {
  static const std::vector<KnownDrafter> table = {
      {"HuggingFaceTB/SmolLM2-135M-Instruct",
       false,
       "llama",
       49152,
       {"HuggingFaceTB/SmolLM2-1.7B-Instruct"}},
      {"taobao-mnn/SmolLM2-135M-Instruct-MNN",
       false,
       "llama",
       49152,
       {"taobao-mnn/SmolLM2-1.7B-Instruct-MNN"}},
      {"Qwen/Qwen2.5-0.5B-Instruct",
       false,
       "qwen2",
       151936,
       {"Qwen/Qwen2.5-7B-Instruct", "Qwen/Qwen2.5-14B-Instruct"}},
      {"taobao-mnn/Qwen2.5-0.5B-Instruct-MNN",
       false,
       "qwen2",
       151936,
       {"taobao-mnn/Qwen2.5-7B-Instruct-MNN"}},
      {"Qwen/Qwen3-0.6B",
       false,
       "qwen3",
       151936,
       {"Qwen/Qwen3-4B", "Qwen/Qwen3-8B", "Qwen/Qwen3-14B"}},
      {"taobao-mnn/Qwen3-0.6B-MNN", false, "qwen3", 151936, {"taobao-mnn/Qwen3-4B-MNN"}},
      {"darkmaniac7/Qwen3.5-2B-MNN", true, "qwen3_5", 248320, {"taobao-mnn/Qwen3.5-2B-MNN"}},
  };
  return table;
}

std::string_view wanted_prefix(const KnownDrafter& drafter) { return drafter.is_head ? "mtp" : ""; }

std::optional<fs::path> cached_folder(const KnownDrafter& drafter) {
  try {
    return find_download(std::string(drafter.name), wanted_prefix(drafter));
  } catch (const std::runtime_error&) {
    return std::nullopt;  // A cache that cannot be read has nothing to offer.
  }
}

// On a GPU a small model's step is bound by its launches, and so costs much of the model's.
bool suits(const KnownDrafter& drafter, const llm::Settings& settings) {
  return settings.draft == "auto" && (drafter.is_head || settings.backend == "cpu");
}

const KnownDrafter* paired_drafter(const std::string& model, const llm::Settings& settings) {
  const KnownDrafter* drafter =
      names_download(model) ? drafter_paired_with(full_name(model)) : nullptr;
  return drafter != nullptr && suits(*drafter, settings) ? drafter : nullptr;
}

bool is_of_family(const KnownDrafter& drafter, const llm::ModelFacts& facts) {
  return (facts.model_type.empty() || facts.model_type == drafter.model_type) &&
         std::abs(facts.architecture.vocabulary - drafter.vocabulary) <= kVocabularyPadding;
}

/// An empty file whose time is that of the latest failure. The path is empty if there is no home.
fs::path failure_stamp(const KnownDrafter& drafter) {
  const fs::path home = minnow_home();
  if (home.empty()) return {};
  return home / "drafters" / fmt::format("{:016x}.failed", hash_text(drafter.name));
}

bool failed_lately(const KnownDrafter& drafter) {
  std::error_code error;
  const fs::file_time_type time = fs::last_write_time(failure_stamp(drafter), error);
  return !error && std::chrono::abs(fs::file_time_type::clock::now() - time) < kPauseAfterFailure;
}

void note_failure(const KnownDrafter& drafter) {
  const fs::path stamp = failure_stamp(drafter);
  if (stamp.empty()) return;
  try {
    make_folders(stamp.parent_path());
    write_file(stamp, "");
  } catch (const Error&) {
    return;  // Then the next run asks the hub again.
  }
}

}  // namespace

const KnownDrafter* drafter_paired_with(std::string_view name) {
  // The hub ignores case.
  const std::string repository = lower_case(name.substr(0, name.find('@')));
  for (const KnownDrafter& drafter : known_drafters()) {
    if (std::ranges::count(drafter.models, repository, lower_case) > 0) return &drafter;
  }
  return nullptr;
}

std::optional<DrafterChoice> choose_known_drafter(const std::string& model,
                                                  const llm::Settings& settings,
                                                  const llm::ModelFacts& facts) {
  std::optional<DrafterChoice> paired;
  if (const KnownDrafter* drafter = paired_drafter(model, settings)) {
    paired = {drafter, true, cached_folder(*drafter)};
    if (paired->folder) return paired;
  }
  for (const KnownDrafter& drafter : known_drafters()) {
    if (!suits(drafter, settings) || !is_of_family(drafter, facts)) continue;
    const std::optional<fs::path> folder = cached_folder(drafter);
    if (!folder) continue;
    const auto can_pay = [&] {
      return !facts.sees_images &&
             facts.architecture.parameters >= kLeastSizeRatio * estimate_parameters(*folder);
    };
    if (drafter.is_head || can_pay()) return DrafterChoice{&drafter, false, folder};
  }
  return paired;
}

int64_t estimate_parameters(const fs::path& folder) {
  int64_t parameters = 0;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    std::error_code error;
    const auto bits = static_cast<int64_t>(8 * entry.file_size(error));
    if (error) continue;
    if (entry.path().extension() == ".safetensors") parameters += bits / 16;
    if (entry.path().extension() == ".weight" || entry.path().extension() == ".tensors") {
      parameters += bits / 5;  // With scales and offsets.
    }
  }
  return parameters;
}

void fetch_known_drafter(const ModelRequest& request, const llm::Settings& settings,
                         const Monitor& monitor) {
  const KnownDrafter* drafter = paired_drafter(request.model, settings);
  if (drafter == nullptr || is_offline(request.offline) || cached_folder(*drafter) ||
      failed_lately(*drafter)) {
    return;
  }
  pull_known_drafter(*drafter, monitor);
}

bool pull_known_drafter(const KnownDrafter& drafter, const Monitor& monitor) {
  try {
    pull_drafter(std::string(drafter.name), wanted_prefix(drafter), monitor);
    std::error_code ignored;
    fs::remove(failure_stamp(drafter), ignored);
    return true;
  } catch (const std::runtime_error& error) {
    check_cancel(monitor.cancel);
    monitor.warn(fmt::format(
        "going on without the download that would make replies faster: {}. Minnow tries again in a "
        "day, or when you `minnow pull` the model",
        error.what()));
    note_failure(drafter);
    return false;
  }
}

}  // namespace minnow::engine
