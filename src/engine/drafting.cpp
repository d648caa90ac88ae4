#include "engine/drafting.h"

#include <algorithm>

#include "base/file_watch.h"
#include "engine/models.h"
#include "llm/draft/governor.h"
#include "llm/draft/head.h"
#include "llm/draft/lookup.h"
#include "llm/draft/mtp.h"
#include "llm/draft/small_model.h"

namespace minnow::engine {
namespace {

using DraftSourcePtr = std::unique_ptr<llm::DraftSource>;

llm::Origin origin_of(const llm::Settings& settings, std::string_view name) {
  const auto found = std::ranges::find(settings.report, name, &llm::Setting::name);
  return found == settings.report.end() ? llm::Origin::kDefault : found->origin;
}

/// A depth that a file gives goes with the drafter that it gives, and not with one chosen over it.
int depth_for(const llm::Settings& settings) {
  const bool applies = origin_of(settings, "draft_depth") >= origin_of(settings, "draft");
  return applies ? settings.draft_depth : 0;
}

/// Null if there is no usable head. That there is none at all is worth a warning only if `wanted`.
DraftSourcePtr head_draft_source(const std::shared_ptr<const llm::Model>& model, bool wanted,
                                 const Monitor& monitor) {
  try {
    if (const auto file = llm::find_head(model->bundle())) {
      return model->files().use([&] { return llm::make_head_draft_source(model, *file, monitor); });
    }
    if (wanted) {
      monitor.warn(fmt::format("decoding without an MTP head: {} has no mtp*.mnn",
                               model->bundle().folder().string()));
    }
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCancelled) throw;
    monitor.warn(fmt::format("decoding without the MTP head: {}", error.what()));
  }
  return nullptr;
}

DraftSourcePtr model_draft_source(const llm::Model& model, const std::string& name, bool offline,
                                  const Monitor& monitor) {
  try {
    OpenedModel small = open_model({.model = name, .offline = offline}, monitor);
    small.settings.precision = model.settings().precision;
    small.settings.cache_type = model.settings().cache_type;
    return llm::make_model_draft_source(
        model, llm::Model::load(small.bundle, small.settings, model.backend(), monitor));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    throw error.within("the drafter must be auto, off, mtp, lookup or a model");
  }
}

}  // namespace

std::unique_ptr<llm::DraftPolicy> make_drafter(const std::shared_ptr<const llm::Model>& model,
                                               bool offline, const Monitor& monitor) {
  const std::string& name = model->settings().draft;
  const int depth = depth_for(model->settings());
  if (name == "off") return nullptr;

  const bool automatic = name == "auto";
  std::vector<DraftSourcePtr> draft_sources;
  if (automatic || name == "lookup") draft_sources.push_back(llm::make_lookup_draft_source());
  if (automatic || name == "mtp") {
    if (DraftSourcePtr head = head_draft_source(model, !automatic, monitor)) {
      draft_sources.push_back(std::move(head));
    }
  } else if (name != "lookup") {
    draft_sources.push_back(model_draft_source(*model, name, offline, monitor));
  }
  if (draft_sources.empty()) return nullptr;
  if (!automatic && depth > 0) return llm::make_fixed_drafter(std::move(draft_sources[0]), depth);
  return llm::make_governor(std::move(draft_sources), {.depth = depth, .insist = !automatic});
}

}  // namespace minnow::engine
