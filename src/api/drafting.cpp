#include "api/drafting.h"

#include <algorithm>

#include "api/models.h"
#include "base/file_watch.h"
#include "llm/draft/governor.h"
#include "llm/draft/head.h"
#include "llm/draft/lookup.h"
#include "llm/draft/mtp.h"
#include "llm/draft/small_model.h"

namespace minnow::api {
namespace {

using GuesserPtr = std::unique_ptr<llm::Guesser>;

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
GuesserPtr head_guesser(const std::shared_ptr<const llm::Model>& model, bool wanted,
                        const Monitor& monitor) {
  try {
    if (const auto file = llm::find_head(model->bundle())) {
      return model->files().use([&] { return llm::make_head_guesser(model, *file, monitor); });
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

GuesserPtr model_guesser(const llm::Model& model, const std::string& name, bool offline,
                         const Monitor& monitor) {
  try {
    OpenedModel small = open_model({.model = name, .offline = offline}, monitor);
    small.settings.precision = model.settings().precision;
    small.settings.cache_type = model.settings().cache_type;
    return llm::make_model_guesser(
        model, llm::Model::load(small.bundle, small.settings, model.backend(), monitor));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
    throw error.within("the drafter must be auto, off, mtp, lookup or a model");
  }
}

}  // namespace

std::unique_ptr<llm::Drafter> make_drafter(const std::shared_ptr<const llm::Model>& model,
                                           bool offline, const Monitor& monitor) {
  const std::string& name = model->settings().draft;
  const int depth = depth_for(model->settings());
  if (name == "off") return nullptr;

  const bool automatic = name == "auto";
  std::vector<GuesserPtr> guessers;
  if (automatic || name == "lookup") guessers.push_back(llm::make_lookup_guesser());
  if (automatic || name == "mtp") {
    if (GuesserPtr head = head_guesser(model, !automatic, monitor)) {
      guessers.push_back(std::move(head));
    }
  } else if (name != "lookup") {
    guessers.push_back(model_guesser(*model, name, offline, monitor));
  }
  if (guessers.empty()) return nullptr;
  if (!automatic && depth > 0) return llm::make_fixed_drafter(std::move(guessers[0]), depth);
  return llm::make_governor(std::move(guessers), {.depth = depth, .insist = !automatic});
}

}  // namespace minnow::api
