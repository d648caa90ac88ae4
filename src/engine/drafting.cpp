#include "engine/drafting.h"

#include "base/file_watch.h"
#include "engine/models.h"
#include "llm/draft/governor.h"
#include "llm/draft/lookup.h"
#include "llm/draft/mtp.h"
#include "llm/draft/small_model.h"

namespace minnow::engine {
namespace {

using DraftSourcePtr = std::unique_ptr<llm::DraftSource>;

/// Null if there is no usable head. That there is none at all is worth a warning only if `wanted`.
DraftSourcePtr head_draft_source(const std::shared_ptr<const llm::Model>& model, bool wanted,
                                 const Monitor& monitor) {
  try {
    if (auto head = model->read_head(llm::HeadCheck::kAgainstTrunk)) {
      return model->files().use(
          [&] { return llm::make_head_draft_source(model, std::move(*head), monitor); });
    }
    if (wanted) {
      monitor.warn(fmt::format("decoding without an MTP head: {} has no mtp*.mnn",
                               model->paths().folder.string()));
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
    small.backend = model.backend();
    return llm::make_model_draft_source(model, small.load(monitor));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    throw error.within("the drafter must be auto, off, mtp, lookup or a model");
  }
}

}  // namespace

std::unique_ptr<llm::DraftPolicy> make_drafter(const std::shared_ptr<const llm::Model>& model,
                                               bool offline, const Monitor& monitor) {
  const std::string& name = model->settings().draft;
  const int depth = model->settings().draft_depth;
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
