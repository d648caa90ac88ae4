#include "cli/render/job.h"

#include <set>
#include <system_error>

#include "cli/command.h"
#include "cli/npy.h"
#include "cli/options.h"
#include "cli/render/job_files.h"
#include "engine/expected_time.h"
#include "engine/image_files.h"
#include "engine/rendering.h"

namespace minnow::cli {
namespace {

namespace fs = std::filesystem;

// All the steps' latents go into the resume file when they are to be dumped.
constexpr int64_t kMaxDumpBytes = diffusion::kMaxResumeBytes / 2;

class JobRun {
 public:
  JobRun(const PictureJob& job, diffusion::Pipeline& pipeline, Console& console)
      : job_(job),
        pipeline_(pipeline),
        console_(console),
        files_(job_, console),
        grid_(job.request.first.grid()),
        step_values_(grid_.pixels() * pipeline.bundle().latent_channels) {}

  ~JobRun() {
    if (holds_empty_place_) remove_resume_file();
  }
  JobRun(const JobRun&) = delete;
  JobRun& operator=(const JobRun&) = delete;

  JobResult run(bool silent) {
    check_dump_size();
    pipeline_.check(job_.request.first);
    find_start();
    state_expected_time();
    for (int index = 0; index < job_.request.count; ++index) {
      result_.pictures.push_back({files_.picture(index), job_.request.seed_of(index)});
      if (index < point_.pictures_done) continue;
      const std::string summary = make_picture(index);
      point_ = {point_.settings, index + 1};
      if (index + 1 < job_.request.count) {
        save_point();
      } else {
        remove_resume_file();
      }
      if (!silent) console_.print(summary);
    }
    return std::move(result_);
  }

  void say_how_to_resume() const {
    if (!can_resume_) return;
    console_.note(fmt::format("The work so far is in {}; to go on, add --resume to the command.",
                              files_.resume_file().string()));
  }

 private:
  [[nodiscard]] bool keeps_every_step() const { return !job_.dump_latents.empty(); }

  void check_dump_size() const {
    if (keeps_every_step() &&
        job_.request.first.steps_to_run() * step_values_ * 4 > kMaxDumpBytes) {
      throw UsageError(fmt::format("--dump-latents: the latents would be over the limit of {} MiB",
                                   kMaxDumpBytes >> 20));
    }
  }

  void find_start() {
    point_ = engine::starting_point(pipeline_, job_.request);
    if (keeps_every_step()) point_.settings["dump_latents"] = "on";
    if (job_.resume) {
      if (auto saved = files_.take_unfinished(point_.settings))
        return go_on_from(*std::move(saved));
      console_.warn(fmt::format("there is no {}; starting afresh", files_.resume_file().string()));
    }
    files_.take_free_place([this] { save_point(); });
  }

  void state_expected_time() const {
    if (console_.is_quiet()) return;
    const std::string text = engine::expected_time(pipeline_, job_.request, "--fast",
                                                   console_.monitor().cancel, &point_);
    if (!text.empty()) console_.note(text);
  }

  void go_on_from(diffusion::ResumePoint saved) {
    const int64_t kept = keeps_every_step() ? saved.steps_done : std::min(saved.steps_done, 1);
    // With a step cache, the last steps that were kept may be ones that run again.
    if (job_.request.first.step_cache > 0 && std::ssize(saved.latents) > kept * step_values_) {
      saved.latents.resize(kept * step_values_);
    }
    if (std::ssize(saved.latents) != kept * step_values_ ||
        saved.pictures_done >= job_.request.count) {
      throw Error(ErrorCode::kInvalidArgument, "{}: it is damaged", files_.resume_file().string());
    }
    point_ = std::move(saved);
    job_.request.first.seed = diffusion::Seed::parse(point_.settings["seed"]);
    can_resume_ = true;
  }

  // Returns the line that reports it.
  std::string make_picture(int index) {
    const Stopwatch stopwatch;
    announce(index);
    engine::RenderedPicture made = engine::render_picture(
        pipeline_, job_.request, index, console_.monitor(),
        {.on_prompt_states = [&](std::span<const float> states) { dump_embeds(states); },
         .on_step = [&](const diffusion::StepResult& step) { record(step); }},
        &point_);
    diffusion::Render& render = made.render;
    const image::EncodeOptions options{.text = std::move(made.settings)};
    result_.encode_seconds += render.encode_seconds;
    result_.skipped_steps += render.skipped_steps;
    result_.decode_seconds += render.decode_seconds;
    for (const double seconds : render.step_seconds) result_.step_seconds.push_back(seconds);

    const fs::path path = files_.picture_to_write(index);
    result_.pictures.back().path = path;
    image::Image& picture = render.picture;
    if (!job_.request.opaque && engine::picture_format(path) == image::Format::kJpeg) {
      picture = image::over_white(std::move(picture));
    }
    engine::save_picture(path, picture, options);
    if (keeps_every_step()) {
      write_npy(numbered(job_.dump_latents, job_, index),
                {job_.request.first.steps_to_run(), grid_.pixels(), step_values_ / grid_.pixels()},
                point_.latents);
    }
    if (!job_.preview.empty())
      carry_on([&] { engine::save_picture(job_.preview, picture, options); });
    return fmt::format("saved {}  ({}x{}, {}) in {:.1f}s\n", fs::absolute(path).string(),
                       picture.width, picture.height, picture.channels == 4 ? "RGBA" : "RGB",
                       stopwatch.seconds());
  }

  void announce(int index) const {
    const int steps = job_.request.first.steps_to_run();
    const std::string which = job_.request.count > 1
                                  ? fmt::format("Picture {} of {}: ", index + 1, job_.request.count)
                                  : "";
    const std::string from =
        point_.steps_done > 0 ? fmt::format(", resuming after step {}", point_.steps_done) : "";
    console_.note(fmt::format(
        "{}{} x {}, {} weights, seed {}, {} step{}{}", which, grid_.width * diffusion::kLatentScale,
        grid_.height * diffusion::kLatentScale, pipeline_.denoiser().facts().weights,
        job_.request.seed_of(index).to_string(), steps, steps == 1 ? "" : "s", from));
  }

  void dump_embeds(std::span<const float> states) const {
    if (job_.dump_embeds.empty()) return;
    const int64_t width = pipeline_.bundle().text_width;
    write_npy(job_.dump_embeds, {1, std::ssize(states) / width, width}, states);
  }

  void record(const diffusion::StepResult& step) {
    if (!keeps_every_step()) point_.latents.clear();
    const std::span<const float> latents = keeps_every_step() ? step.latents : step.resume_latents;
    point_.latents.insert(point_.latents.end(), latents.begin(), latents.end());
    point_.steps_done = step.resume_steps;
    save_point();
    if (job_.preview.empty()) return;
    const image::Image preview = previews_.draw(step, console_.monitor().cancel);
    carry_on([&] { engine::save_picture(job_.preview, preview); });
  }

  void save_point() {
    carry_on([&] {
      point_.save(files_.resume_file());
      can_resume_ = point_.pictures_done > 0 || point_.steps_done > 0;
      holds_empty_place_ = !can_resume_;
    });
  }

  void remove_resume_file() {
    std::error_code ignored;
    fs::remove(files_.resume_file(), ignored);
    holds_empty_place_ = false;
  }

  // A full disk may have room again by the end, so it does not cost the render.
  void carry_on(FunctionRef<void()> write) {
    try {
      write();
    } catch (const Error& error) {
      if (std::exchange(last_failure_, error.what()) != error.what()) console_.warn(error.what());
    }
  }

  PictureJob job_;
  diffusion::Pipeline& pipeline_;
  Console& console_;
  JobFiles files_;
  diffusion::Grid grid_;
  int64_t step_values_;
  diffusion::ResumePoint point_;
  bool can_resume_ = false;
  bool holds_empty_place_ = false;  // Whether the resume file is there, with no work in it.
  engine::Previews previews_{pipeline_, job_.request};
  std::string last_failure_;
  JobResult result_;
};

}  // namespace

void PictureJob::check_outputs() const {
  engine::require_picture_encoder();
  const fs::path picture = out.empty() ? default_picture_name(1) : out;
  check_usage([&] {
    (void)engine::picture_format(picture);
    if (!preview.empty()) (void)engine::picture_format(preview);
  });
  std::vector<fs::path> paths{preview, dump_embeds};
  for (int index = 0; index < request.count; ++index) {
    paths.push_back(numbered(picture, *this, index));
    paths.push_back(numbered(dump_latents, *this, index));
  }
  std::set<fs::path> written;
  for (const fs::path& path : paths) {
    // To open and close a pipe would end it for its reader.
    std::error_code ignored;
    if (path.empty() || fs::is_fifo(path, ignored)) continue;
    const AtomicFile discarded(path);
    if (fs::is_character_file(path, ignored)) continue;
    if (!written.insert(fs::weakly_canonical(fs::absolute(path), ignored)).second) {
      throw UsageError(
          fmt::format("{} would be written twice; give each output its own name", path.string()));
    }
  }
}

JobResult run_job(const PictureJob& job, diffusion::Pipeline& pipeline, Console& console,
                  bool silent) {
  JobRun run(job, pipeline, console);
  try {
    return run.run(silent);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNumeric) run.say_how_to_resume();
    throw;
  }
}

}  // namespace minnow::cli
