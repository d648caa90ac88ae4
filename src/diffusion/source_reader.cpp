#include "diffusion/source_reader.h"

#include <algorithm>

#include "base/file_watch.h"
#include "diffusion/illustrated_text.h"

namespace minnow::diffusion {
namespace {

template <typename Network>
const Network& opened(std::unique_ptr<Network>& slot, std::mutex& opening, const Bundle& bundle,
                      const Device& device) {
  const std::lock_guard lock(opening);
  if (!slot) slot = bundle.files->use([&] { return std::make_unique<Network>(bundle, device); });
  return *slot;
}

}  // namespace

const PictureEncoder& SourceReader::picture_encoder() const {
  return opened(picture_encoder_, opening_, bundle_, device_);
}

const VisionTower& SourceReader::vision_tower() const {
  return opened(vision_tower_, opening_, bundle_, device_);
}

int64_t SourceReader::memory_needed(const Sources& sources) const {
  int64_t most = sources.start ? picture_encoder().memory_needed(grid_of(*sources.start)) : 0;
  for (const SourcePicture& reference : sources.references) {
    const Grid grid = grid_of(*reference);
    most =
        std::max({most, vision_tower().memory_needed(grid), picture_encoder().memory_needed(grid)});
  }
  return most;
}

void SourceReader::read_references(const std::vector<SourcePicture>& references,
                                   const Monitor& monitor) {
  constexpr std::string_view kTask = "Reading the references";
  latest_references_.clear();
  seen_.clear();
  reference_latents_.clear();
  const int64_t passes = 2 * std::ssize(references);
  int64_t done = 0;
  for (const SourcePicture& reference : references) {
    monitor.report({kTask, done++, passes});
    reference_latents_.push_back(picture_encoder().encode(*reference, {.cancel = monitor.cancel}));
    monitor.report({kTask, done++, passes});
    seen_.push_back(vision_tower().see(*reference, monitor.cancel));
  }
  monitor.report({kTask, passes, passes});
  latest_references_ = references;
}

IllustratedPrompt SourceReader::illustrate(std::string_view prompt, const Sources& sources,
                                           const Monitor& monitor) {
  if (latest_references_ != sources.references) read_references(sources.references, monitor);
  constexpr std::string_view kTask = "Reading the prompt";
  monitor.report({kTask, 0, 1});
  IllustratedPrompt result = encode_with_pictures(bundle_, device_, prompt, seen_, monitor.cancel);
  monitor.report({kTask, 1, 1});
  for (size_t i = 0; i < result.references.size(); ++i) {
    result.references[i].grid = grid_of(*sources.references[i]);
    result.references[i].latents = reference_latents_[i];
  }
  return result;
}

std::vector<float> SourceReader::start_latents(const Sources& sources, const Monitor& monitor) {
  if (!sources.start) return {};
  if (latest_start_.lock() != sources.start) {
    const PictureEncoder& encoder = picture_encoder();
    latest_latents_ = bundle_.files->use([&] { return encoder.encode(*sources.start, monitor); });
    latest_start_ = sources.start;
  }
  return latest_latents_;
}

}  // namespace minnow::diffusion
