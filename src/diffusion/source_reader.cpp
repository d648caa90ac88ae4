#include "diffusion/source_reader.h"

#include <algorithm>

#include "base/file_watch.h"

namespace minnow::diffusion {

const PictureEncoder& SourceReader::picture_encoder() const {
  const std::lock_guard lock(opening_);
  if (!picture_encoder_) {
    picture_encoder_ =
        bundle_.files->use([&] { return std::make_unique<PictureEncoder>(bundle_, device_); });
  }
  return *picture_encoder_;
}

int64_t SourceReader::memory_needed(const Sources& sources) const {
  return sources.start ? picture_encoder().memory_needed(grid_of(*sources.start)) : 0;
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
