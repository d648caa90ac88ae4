#include "engine/footprint.h"

#include <algorithm>
#include <optional>
#include <system_error>

#include "base/environment.h"
#include "base/memory.h"
#include "convert/convert.h"
#include "load/checkpoint/checkpoint.h"
#include "load/encoder/encoder_source.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBitsPerQuantisedWeight = 5;  // With its share of the scales and offsets.
constexpr int64_t kBitsPerPictureWeight = 10;
constexpr int64_t kWorkingBytes = 200'000'000;
// An image model streams its weights, so its memory goes to the picture.
constexpr int64_t kPictureBytes = 2'500'000'000;

/// Of the disk where `path` is or would be made.
std::optional<fs::space_info> space_at(fs::path path) {
  std::error_code error;
  for (path = fs::absolute(path, error); !path.empty(); path = path.parent_path()) {
    const fs::space_info space = fs::space(path, error);
    if (!error) return space;
    if (!path.has_relative_path()) break;
  }
  return std::nullopt;
}

std::string lack_of(std::string_view what, int64_t needed, int64_t free) {
  if (needed <= free) return {};
  return fmt::format("needs {} of {}, and {} is free", rough_size(needed), what, rough_size(free));
}

std::string lack_of_disk(const std::optional<fs::space_info>& space, int64_t needed) {
  return space ? lack_of("disk", needed, static_cast<int64_t>(space->available)) : "";
}

}  // namespace

std::string rough_size(int64_t bytes) {
  const auto size = static_cast<double>(bytes);
  return size < 1e9 ? fmt::format("{:.1f} MB", size / 1e6) : fmt::format("{:.1f} GB", size / 1e9);
}

Footprint estimate_footprint(ModelForm form, int64_t file_bytes, int64_t missing_bytes, int bits) {
  Footprint footprint{.files = file_bytes, .missing = missing_bytes, .memory = kPictureBytes};
  if (form == ModelForm::kPictureCheckpoint) {
    footprint.converted = file_bytes / bits * kBitsPerPictureWeight;
  } else if (form == ModelForm::kEncoder) {
    footprint.memory = file_bytes + kWorkingBytes;
  } else if (form != ModelForm::kPictureBundle) {
    const bool converts = form == ModelForm::kCheckpoint;
    footprint.converted = converts ? file_bytes / bits * kBitsPerQuantisedWeight : 0;
    footprint.packed = converts ? footprint.converted : file_bytes;
    // A fifth is for keys and values.
    footprint.memory = footprint.packed + footprint.packed / 5 + kWorkingBytes;
  }
  return footprint;
}

Footprint checkpoint_footprint(const fs::path& folder, int64_t file_bytes, int64_t missing_bytes) {
  if (convert::is_image_checkpoint(folder)) {
    return estimate_footprint(ModelForm::kPictureCheckpoint, file_bytes, missing_bytes);
  }
  if (load::checkpoint_task(folder)) {
    return estimate_footprint(ModelForm::kEncoder, file_bytes, missing_bytes);
  }
  const load::Config config = load::Config::read_if_present(folder / "config.json");
  const bool is_wide = config.text("dtype", config.text("torch_dtype", "")) == "float32";
  return estimate_footprint(ModelForm::kCheckpoint, file_bytes, missing_bytes, is_wide ? 32 : 16);
}

std::string shortfall(const Footprint& footprint, const fs::path& cache) {
  std::string lack = lack_of("memory", footprint.memory, available_memory());
  const auto downloads = space_at(cache);
  const auto home = space_at(minnow_home());
  const bool is_one_disk = downloads && home && downloads->capacity == home->capacity;
  const int64_t made = footprint.converted + footprint.packed;
  if (lack.empty()) lack = lack_of_disk(downloads, footprint.missing + (is_one_disk ? made : 0));
  return lack.empty() ? lack_of_disk(home, made) : lack;
}

std::string download_notice(const std::string& name, const Footprint& footprint) {
  std::string notice = fmt::format("Downloading {} of {}.", rough_size(footprint.missing), name);
  if (footprint.converted > 0) {
    notice += fmt::format(" Its first run converts it, once, into about {}.",
                          rough_size(footprint.converted));
  }
  if (footprint.disk() == footprint.files) return notice;
  return fmt::format("{} {} it will take about {} of disk.", notice,
                     footprint.packed > 0 ? "With its packed weights" : "In all",
                     rough_size(footprint.disk()));
}

std::string conversion_notice(const std::string& name, const fs::path& checkpoint) {
  const fs::path folder = load::checkpoint_folder(checkpoint);
  int64_t bytes = 0;
  for (const fs::path& file : safetensors::weight_files(folder)) {
    std::error_code error;
    const auto size = static_cast<int64_t>(fs::file_size(file, error));
    if (!error) bytes += size;
  }
  const Footprint footprint = checkpoint_footprint(folder, bytes, 0);
  return fmt::format(
      "Converting {} to 4 bits, once. That and its packed weights will take about {}.", name,
      rough_size(footprint.converted + footprint.packed));
}

}  // namespace minnow::engine
