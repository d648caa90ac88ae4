#include "engine/store/plans.h"

#include <memory>

#include "base/environment.h"
#include "convert/convert.h"
#include "embed/encoder.h"
#include "engine/downloads.h"
#include "engine/store/fetch_marks.h"
#include "hub/names.h"
#include "load/encoder/encoder_source.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

void refuse_other_use(const hub::Plan& plan, const std::string& name, ModelUse use) {
  const bool for_text =
      use == ModelUse::kChat || use == ModelUse::kEmbedding || use == ModelUse::kReranking;
  if (for_text && draws_pictures(plan)) throw picture_model_error(name);
  if (use == ModelUse::kPictures && !draws_pictures(plan)) {
    throw Error(ErrorCode::kUnsupported, "{} is not an image model: it has no dit.mnn", name);
  }
  if (use == ModelUse::kConversion && plan.is_bundle()) {
    throw Error(ErrorCode::kInvalidArgument, "{}: this is a bundle already, not a checkpoint",
                name);
  }
}

/// Follows one download, from its plan to its first weights.
struct DownloadVetting {
  void check_plan(const hub::Plan& plan) {
    refuse_other_use(plan, name, use);
    const ModelForm form = form_of(plan);
    footprint = estimate_footprint(form, plan.total_bytes, plan.missing_bytes);
    if (draws_pictures(plan) && plan.missing_bytes > 0) {
      monitor.warn(fmt::format("downloading {} of {}. {}", rough_size(plan.missing_bytes), name,
                               kPictureLicence));
    }
    if (form == ModelForm::kQuantised) announce();
  }

  void check_checkpoint(const fs::path& folder) {
    bool will_convert =
        use != ModelUse::kConversion && use != ModelUse::kEmbedding && use != ModelUse::kReranking;
    try {
      // One part of a pipeline shows what it is only in its config.json.
      if (use == ModelUse::kChat && convert::is_image_checkpoint(folder)) {
        throw picture_model_error("it");
      }
      vet_architecture(folder, use);
    } catch (const Error& error) {
      if (!wanted_anyway) throw;
      monitor.warn(fmt::format("Minnow will not be able to run {}: {}", name, error.what()));
      will_convert = false;
    }
    footprint = will_convert ? checkpoint_footprint(folder, footprint.files, footprint.missing)
                             : Footprint{footprint.files, footprint.missing};
    announce();
  }

  void announce() const {
    if (!on_notice || footprint.missing == 0) return;
    on_notice(download_notice(name, footprint));
    const std::string lack = shortfall(footprint, cache);
    if (!lack.empty()) on_notice(fmt::format("It may not fit this machine: it {}.", lack));
  }

  std::string name;
  fs::path cache;
  ModelUse use;
  bool wanted_anyway;
  Notice on_notice;
  const Monitor& monitor;
  Footprint footprint;
};

}  // namespace

bool draws_pictures(const hub::Plan& plan) {
  return plan.has("dit.mnn") || plan.has("model_index.json");
}

ModelForm form_of(const hub::Plan& plan) {
  if (!hub::parse_name(plan.name).quant.empty()) return ModelForm::kQuantised;
  if (plan.is_bundle()) {
    return draws_pictures(plan) ? ModelForm::kPictureBundle : ModelForm::kQuantised;
  }
  return draws_pictures(plan) ? ModelForm::kPictureCheckpoint : ModelForm::kCheckpoint;
}

void vet_architecture(const fs::path& folder, ModelUse use) {
  std::optional<embed::Task> task = load::checkpoint_task(folder);
  if (task && (use == ModelUse::kChat || use == ModelUse::kConversion)) {
    throw embed::other_task_error("it", *task);
  }
  if (use == ModelUse::kEmbedding) task = embed::Task::kEmbed;
  if (use == ModelUse::kReranking) task = embed::Task::kRerank;
  task ? load::check_encoder_checkpoint(folder, *task) : convert::check_architecture(folder);
}

Shelved for_download(const std::string& name, ModelUse use, bool offline) {
  Shelved model(name, offline);
  model.settings.on_fetched = mark_as_fetched;
  const auto mirror = environment("QWEN_IMAGE_MNN_ENDPOINT");
  if (mirror && model.settings.service == hub::Service::kHuggingFace &&
      (use == ModelUse::kPictures || is_published_picture_model(model.name))) {
    model.settings.endpoint = *mirror;
    model.settings.token.clear();  // It was not given for that host.
  }
  return model;
}

void vet_downloads(Shelved& model, ModelUse use, bool wanted_anyway, const Notice& on_notice,
                   const Monitor& monitor) {
  const auto vetting = std::make_shared<DownloadVetting>(DownloadVetting{
      model.full_name, model.settings.cache, use, wanted_anyway, on_notice, monitor});
  model.settings.vet_plan = [vetting](const hub::Plan& plan) { vetting->check_plan(plan); };
  model.settings.vet_checkpoint = [vetting](const fs::path& folder) {
    vetting->check_checkpoint(folder);
  };
}

}  // namespace minnow::engine
