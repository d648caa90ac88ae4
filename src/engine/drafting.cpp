#include "engine/drafting.h"

#include <algorithm>
#include <exception>

#include "base/file_watch.h"
#include "base/json.h"
#include "base/memory_claims.h"
#include "engine/known_drafters.h"
#include "engine/models.h"
#include "llm/draft/forced_text.h"
#include "llm/draft/governor.h"
#include "llm/draft/lookup.h"
#include "llm/draft/mtp.h"
#include "llm/draft/small_model.h"
#include "load/mnn_bundle/head_files.h"

namespace minnow::engine {
namespace {

using DraftSourcePtr = std::unique_ptr<llm::DraftSource>;

// A known drafter must leave room for a conversation of this length, unless a context is set.
constexpr int64_t kTokensLeftRoomFor = 4096;
constexpr int64_t kBytesLeftSpare = int64_t{256} << 20;

DraftSourcePtr source_of_head(const std::shared_ptr<const llm::Model>& model,
                              std::optional<llm::HeadGraph> head, const Monitor& monitor) {
  if (!head) return nullptr;
  return model->files().use(
      [&] { return llm::make_head_draft_source(model, std::move(*head), monitor); });
}

/// Null if there is no usable head. That there is none at all is worth a warning only if `wanted`.
DraftSourcePtr own_head_source(const std::shared_ptr<const llm::Model>& model, bool wanted,
                               const Monitor& monitor) {
  try {
    DraftSourcePtr source =
        source_of_head(model, model->read_head(llm::HeadCheck::kAgainstTrunk), monitor);
    if (!source && wanted) {
      monitor.warn(fmt::format("decoding without an MTP head: {} has no mtp*.mnn",
                               model->paths().folder.string()));
    }
    return source;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    monitor.warn(fmt::format("decoding without the MTP head: {}", error.what()));
    return nullptr;
  }
}

DraftSourcePtr published_head_source(const std::shared_ptr<const llm::Model>& model,
                                     const std::filesystem::path& folder, const Monitor& monitor) {
  const auto read = [&] {
    return load::open_head(load::Bundle(folder, Json::object()), *model,
                           llm::HeadCheck::kAgainstTrunk);
  };
  return source_of_head(model, model->files().use(read), monitor);
}

// Weights that did not all fit would be read from the disk at every step. A small model is taken to
// need a byte for each parameter, and as much for each token as the model does.
void require_room_for_small_model(const llm::Model& model, const std::filesystem::path& folder) {
  const llm::ModelFacts& facts = model.facts();
  const int64_t set = model.settings().context;
  const int64_t tokens = set > 0 ? set : std::min(facts.context, kTokensLeftRoomFor);
  const int64_t needed = facts.architecture.weight_bytes + facts.arena_bytes + facts.state.fixed +
                         facts.state.per_row * (tokens + llm::kMaxSmallModelRows) +
                         estimate_parameters(folder) + kBytesLeftSpare;
  if (const int64_t free = measure_memory().free; needed > free) {
    throw Error(ErrorCode::kOutOfMemory, "the two models need {} MB, and {} MB are free",
                (needed >> 20) + 1, free >> 20);
  }
}

/// Null if there is none that works, which is worth a warning only if the two are paired.
DraftSourcePtr known_source(const std::shared_ptr<const llm::Model>& model, const std::string& name,
                            const Monitor& monitor) {
  const auto choice = choose_known_drafter(name, model->settings(), model->facts());
  if (!choice || !choice->folder) return nullptr;
  try {
    if (choice->drafter->is_head) return published_head_source(model, *choice->folder, monitor);
    require_room_for_small_model(*model, *choice->folder);
    return llm::make_model_draft_source(
        *model, load_small_model(*model, choice->drafter->hub_name(), /*offline=*/true, monitor));
  } catch (const std::exception& error) {
    check_cancel(monitor.cancel);
    if (choice->is_paired) {
      monitor.warn(
          fmt::format("decoding without the drafter {}: {}", choice->drafter->name, error.what()));
    }
    return nullptr;
  }
}

DraftSourcePtr named_model_source(const llm::Model& model, bool offline, const Monitor& monitor) {
  try {
    return llm::make_model_draft_source(
        model, load_small_model(model, model.settings().draft, offline, monitor));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    throw error.within("the drafter must be auto, off, mtp, lookup or a model");
  }
}

}  // namespace

std::shared_ptr<const llm::Model> load_small_model(const llm::Model& model, const std::string& name,
                                                   bool offline, const Monitor& monitor) {
  OpenedModel small = open_model({.model = name,
                                  .flags = {.backend = "cpu", .threads = model.settings().threads},
                                  .offline = offline,
                                  .use_profile = false},
                                 monitor);
  small.settings.backend = model.settings().backend;
  small.settings.precision = model.settings().precision;
  small.settings.cache_type = model.settings().cache_type;
  small.backend = model.backend();
  return small.load(monitor);
}

std::unique_ptr<llm::DraftPolicy> make_drafter(const std::shared_ptr<const llm::Model>& model,
                                               const std::string& name, bool offline,
                                               const Monitor& monitor) {
  const std::string& kind = model->settings().draft;
  const int depth = model->settings().draft_depth;
  if (kind == "off" || kind == "none") return nullptr;

  const bool automatic = kind == "auto";
  llm::DraftSources sources;
  if (automatic || kind == "lookup") {
    sources.push_back(llm::make_forced_text_source(model->tokenizer()));
    sources.push_back(llm::make_lookup_draft_source());
  }
  if (automatic || kind == "mtp") {
    DraftSourcePtr network = own_head_source(model, !automatic, monitor);
    if (!network) network = known_source(model, name, monitor);
    if (network) sources.push_back(std::move(network));
  } else if (kind != "lookup") {
    sources.push_back(named_model_source(*model, offline, monitor));
  }
  if (sources.empty()) return nullptr;
  if (!automatic && depth > 0) return llm::make_fixed_drafter(std::move(sources), depth);
  return llm::make_governor(std::move(sources), {.depth = depth, .insist = !automatic});
}

}  // namespace minnow::engine
