#include "cli/render/job_files.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <system_error>
#include <thread>
#include <tuple>

#include "base/error.h"
#include "base/files.h"

namespace minnow::cli {
namespace {

namespace fs = std::filesystem;

/// Keeps other renders from choosing names in a folder. The wait is bounded, since `flock FOLDER
/// COMMAND` holds the same lock for as long as the command runs.
os::File lock_folder(const fs::path& folder) {
  constexpr int kTries = 1000;
  for (int tries = 0; tries < kTries; ++tries) {
    if (std::optional<os::File> lock = os::try_lock_folder(folder)) return std::move(*lock);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return {};
}

/// The last number in `name`, or 1.
int last_number(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789";
  name = name.substr(0, name.find_last_of(kDigits) + 1);
  name.remove_prefix(name.find_last_not_of(kDigits) + 1);
  int number = 1;
  std::from_chars(std::to_address(name.begin()), std::to_address(name.end()), number);
  return number;
}

diffusion::ResumePoint load_own(const fs::path& path, std::map<std::string, std::string> settings,
                                bool any_seed) {
  diffusion::ResumePoint saved = diffusion::ResumePoint::load(path);
  if (any_seed && saved.settings.contains("seed")) settings["seed"] = saved.settings["seed"];
  try {
    saved.require_settings(settings);
  } catch (const Error& error) {
    throw Error(error.code(),
                "{} is for another render: {}. Give the same model and settings, or leave out "
                "--resume to start afresh",
                path.string(), error.what());
  }
  return saved;
}

}  // namespace

// A hyphen would make the second name that of a batch's second picture.
fs::path default_picture_name(int place) {
  return place == 1 ? "qwen_image_mnn.png" : fmt::format("qwen_image_mnn_{}.png", place);
}

fs::path numbered(fs::path path, const PictureJob& job, int index) {
  if (job.request.count == 1 || path.empty()) return path;
  return path.replace_filename(
      fmt::format("{}-{}{}", path.stem().string(), index + 1, path.extension().string()));
}

std::optional<diffusion::ResumePoint> JobFiles::take_unfinished(
    const std::map<std::string, std::string>& settings) {
  const auto progress = [](const diffusion::ResumePoint& point) {
    return std::tie(point.pictures_done, point.steps_done);
  };
  std::optional<diffusion::ResumePoint> furthest;
  std::optional<Error> refusal;
  for (const int place : places_with_work()) {
    try {
      diffusion::ResumePoint saved = load_own(resume_file_at(place), settings, job_.seed_is_random);
      if (furthest && progress(saved) <= progress(*furthest)) continue;
      furthest = std::move(saved);
      place_ = place;
    } catch (const Error& error) {
      if (!refusal) refusal = error;
    }
  }
  if (!furthest && refusal) throw Error(*refusal);
  return furthest;
}

void JobFiles::take_free_place(FunctionRef<void()> write_resume_file) {
  for (const int place : places_with_work()) {
    console_.warn(fmt::format(
        "{} holds an unfinished render, and is left as it is; to go on with that one, give its "
        "command with --resume",
        resume_file_at(place).string()));
  }
  const os::File lock = lock_folder(folder());
  while (!is_free(place_)) ++place_;
  write_resume_file();
}

fs::path JobFiles::picture_to_write(int index) const {
  if (!job_.out.empty()) return picture(index);
  int place = place_;
  while (is_present(picture_at(place, index)) ||
         (place != place_ && is_present(resume_file_at(place)))) {
    ++place;
  }
  return picture_at(place, index);
}

fs::path JobFiles::picture_at(int place, int index) const {
  return numbered(job_.out.empty() ? default_picture_name(place) : job_.out, job_, index);
}

fs::path JobFiles::resume_file_at(int place) const {
  if (job_.out.empty()) return default_picture_name(place).string() + ".resume";
  return job_.out.string() + (place == 1 ? ".resume" : fmt::format(".{}.resume", place));
}

fs::path JobFiles::folder() const { return fs::absolute(resume_file()).parent_path(); }

// The folder is listed because renders that have ended leave gaps in the series.
std::vector<int> JobFiles::places_with_work() const {
  std::vector<int> places;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder(), ignored)) {
    const fs::path name = entry.path().filename();
    const int place = name == resume_file_at(1).filename() ? 1 : last_number(name.string());
    if (name == resume_file_at(place).filename()) places.push_back(place);
  }
  std::ranges::sort(places);
  return places;
}

// A render writes its pictures and then removes its resume file, so they are looked for in the
// other order.
bool JobFiles::is_free(int place) const {
  if (is_present(resume_file_at(place))) return false;
  if (!job_.out.empty()) return true;
  for (int index = 0; index < job_.request.count; ++index) {
    if (is_present(picture_at(place, index))) return false;
  }
  return true;
}

}  // namespace minnow::cli
