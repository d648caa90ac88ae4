#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "cli/render/job.h"
#include "engine/rendering.h"

namespace minnow::cli {

/// The names for a job with no `--out`, counted from 1.
[[nodiscard]] std::filesystem::path default_picture_name(int place);

/// `path` for a job of one picture; else with the picture's number, from 1, after its stem.
[[nodiscard]] std::filesystem::path numbered(std::filesystem::path path, const PictureJob& job,
                                             int index);

/// The names of a job's pictures and of its resume file, which no other render has.
///
/// They come from a series of places. With no `--out` those are qwen_image_mnn.png,
/// qwen_image_mnn_2.png and so on, each with its resume file. With `--out` the picture's name is
/// fixed, and the resume files are OUT.resume, OUT.2.resume and so on. A place belongs to the
/// render that created its resume file.
class JobFiles {
 public:
  JobFiles(const PictureJob& job, Console& console) : job_(job), console_(console) {}

  /// Takes over the place of the unfinished render with these settings that has come furthest.
  /// Nothing if no render is unfinished; throws, naming a difference, if only other ones are.
  [[nodiscard]] std::optional<diffusion::ResumePoint> take_unfinished(
      const std::map<std::string, std::string>& settings);

  /// Takes the first free place, which `write_resume_file` makes this render's own.
  void take_free_place(FunctionRef<void()> write_resume_file);

  [[nodiscard]] std::filesystem::path resume_file() const { return resume_file_at(place_); }
  [[nodiscard]] std::filesystem::path picture(int index) const { return picture_at(place_, index); }

  /// The same, unless the name was not given and a file has taken it since the render began.
  [[nodiscard]] std::filesystem::path picture_to_write(int index) const;

 private:
  [[nodiscard]] std::filesystem::path picture_at(int place, int index) const;
  [[nodiscard]] std::filesystem::path resume_file_at(int place) const;
  [[nodiscard]] std::filesystem::path folder() const;
  [[nodiscard]] std::vector<int> places_with_work() const;
  [[nodiscard]] bool is_free(int place) const;

  const PictureJob& job_;
  Console& console_;
  int place_ = 1;
};

}  // namespace minnow::cli
