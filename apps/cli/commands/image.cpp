#include <random>
#include <system_error>

#include "base/environment.h"
#include "base/json.h"
#include "cli/command.h"
#include "cli/npy.h"
#include "cli/render/job.h"
#include "cli/render/picture_flags.h"
#include "cli/shortcut_flags.h"
#include "engine/rendering.h"

namespace minnow::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxPictureCount = 1000;

/// A number, unless it is too large for one.
Json seed_as_json(const diffusion::Seed& seed) {
  return seed.words().size() > 2 ? Json(seed.to_string()) : Json(std::stoull(seed.to_string()));
}

class ImageCommand final : public Command {
 public:
  void declare(Options& options, SharedFlags& /*shared*/) override {
    options.text("PROMPT", "", prompt_, "What the picture shows");
    declare_picture(options);
    picture_flags_.declare(options);
    options.group("Adapters and fewer steps");
    declare_adapters(options, shortcuts_);
    declare_step_shortcuts(options, shortcuts_);
    declare_files(options);
    declare_model_choice(options);
    options.group("Options");
    options.flag("--version", shows_version_, "Print the version");
    // The flags of the qwen-image-mnn command, so that what was unique there stays so.
    options.abbreviate({"--size",           "--height",      "--width",
                        "--steps",          "--seed",        "--negative-prompt",
                        "--true-cfg-scale", "--out",         "--rgb",
                        "--model-dir",      "--quant",       "--repo",
                        "--backend",        "--precision",   "--threads",
                        "--cache-file",     "--latents",     "--prompt-embeds",
                        "--dump-latents",   "--dump-embeds", "--quiet",
                        "--version",        "--help"});
    options.examples(
        "Examples:\n  minnow image \"a red panda riding a bicycle\" --steps 40 --out panda.png\n"
        "  minnow image \"a red panda riding a bicycle\" --fast --size 768x512 -o panda.png\n\n"
        "Qwen-Image 2.1 is downloaded on first use. Its licence is for research only.");
  }

  void run(const SharedFlags& shared, Console& console) override {
    if (shows_version_) return console.print(fmt::format("minnow {}\n", version()));
    settle_request(console);
    job_.check_outputs();
    engine::PictureModelRequest model = model_request(shared);
    engine::GivenPictures given = picture_flags_.read(stated_side(width_, 0).value_or(0),
                                                      stated_side(height_, 1).value_or(0));
    if (!given.references.empty() && !(embeds_.empty() && job_.dump_embeds.empty())) {
      throw UsageError("--prompt-embeds and --dump-embeds are for prompts without --image");
    }
    model.reads_pictures = !given.empty();
    model.reads_references = !given.references.empty();
    const Stopwatch loading;
    const engine::AdapterShelf adapters(shortcuts_, model.source.offline, console.monitor());
    const auto pipeline = engine::open_pipeline(model, console.monitor());
    shortcuts_.adapters.reset();  // All that the shelf has.
    adapters.apply(shortcuts_, pipeline->bundle(), job_.request.first, console.monitor());
    const double load_seconds = loading.seconds();
    engine::fit_pictures(std::exchange(given, {}), *pipeline, job_.request.first,
                         console.monitor());
    read_arrays(pipeline->bundle());
    const JobResult result = run_job(job_, *pipeline, console, shared.json);
    if (shared.json) console.print_json(as_json(result, load_seconds, *pipeline->device().backend));
  }

 private:
  void declare_picture(Options& options) {
    constexpr int64_t kMost = diffusion::kMaxPictureSide;
    diffusion::Request& request = job_.request.first;
    options.group("Picture");
    options.custom("--size", "N|WxH", "Each side in pixels, a multiple of 32 (default: 1024)",
                   [this](std::string_view word) { read_size(word); });
    options.number("--width", width_, "The width, if it is not --size", 0, kMost);
    options.number("--height", height_, "The height, if it is not --size", 0, kMost);
    options.number("--steps", shortcuts_.steps, "Denoising steps (default: 40)", 1,
                   diffusion::kMaxSteps);
    options.custom("--seed", "N|random", "Picks the noise (default: 0)",
                   [this](const std::string& word) { read_seed(word); });
    options.number("--count", job_.request.count, "Pictures to make, with consecutive seeds", 1,
                   kMaxPictureCount);
    options.text("--negative-prompt", "TEXT", request.negative_prompt,
                 "What to steer away from; it needs --true-cfg-scale");
    options.number("--true-cfg-scale", request.guidance,
                   "How far to steer; above 1, a step takes twice as long");
    options.custom("--cfg-scale", "X", "The same", [this, &request](const std::string& word) {
      request.guidance = parse_number(word, 0.0F, std::numeric_limits<float>::max());
      scale_flag_ = "--cfg-scale";
    });
  }

  void read_size(std::string_view word) {
    const size_t cross = word.find_first_of("xX");
    const auto side = [&](std::string_view digits) {
      return parse_number<int64_t>(digits, cross == std::string_view::npos ? 0 : 1,
                                   diffusion::kMaxPictureSide);
    };
    size_ = {side(word.substr(0, cross)), side(word.substr(cross + 1))};
  }

  /// `own` is from the side's own flag, or 0.
  [[nodiscard]] std::optional<int64_t> stated_side(int64_t own, int axis) const {
    return own > 0 ? own : size_[axis];
  }

  void read_seed(const std::string& word) {
    job_.seed_is_random = word == "random";
    check_usage([&] {
      job_.request.first.seed = job_.seed_is_random ? diffusion::Seed(std::random_device()())
                                                    : diffusion::Seed::parse(word);
    });
  }

  void declare_files(Options& options) {
    const auto array_path = [&](const char* name, fs::path& path, const char* help) {
      options.custom(name, "FILE.npy", help, [&path](const std::string& word) {
        path = word.empty() || word.ends_with(".npy") ? word : word + ".npy";
      });
    };
    options.group("Files");
    options.text("-o,--out", "FILE", job_.out,
                 "A .png, .jpg or .webp (default: qwen_image_mnn.png, or the next free name)");
    options.flag("--embed-prompt", job_.request.embed_prompt,
                 "Store the prompt in the picture's file");
    options.flag("--rgb", job_.request.opaque, "Lay any transparency over white");
    options.text("--preview", "FILE", job_.preview, "A rough picture, updated after each step");
    options.flag("--resume", job_.resume, "Go on from where the same command was stopped");
    options.text("--latents", "FILE.npy", latents_, "Start from this noise: [1, pixels / 256, 64]");
    options.text("--prompt-embeds", "FILE.npy", embeds_, "Use these states for the prompt");
    array_path("--dump-latents", job_.dump_latents, "Write the latents after each step");
    array_path("--dump-embeds", job_.dump_embeds, "Write the prompt's states");
  }

  void declare_model_choice(Options& options) {
    options.group("Model");
    options.text("--model", "MODEL", model_, "A folder or owner/name (default: Qwen-Image 2.1)");
    options.choice("--quant", "fp16|int8|int4", "Its variant (default: one that is here, or int8)",
                   [this](const std::string& word) { quant_ = word; });
    options.text("--model-dir", "DIR", model_dir_, "As --model, for a folder");
    options.text("--repo", "NAME", repo_, "As --model, for a hub name");
    options.custom("--cache-file", "FILE", "Accepted, and not needed", [](const std::string&) {});
  }

  void settle_request(Console& console) {
    if (!prompt_) {
      throw UsageError(job_.resume ? "--resume needs the whole command again, with its prompt"
                                   : "a prompt is required");
    }
    diffusion::Request& request = job_.request.first;
    request.prompt = *prompt_;
    request.width = stated_side(width_, 0).value_or(request.width);
    request.height = stated_side(height_, 1).value_or(request.height);
    check_usage([&] {
      request.validate_guidance("--negative-prompt", scale_flag_);
      shortcuts_.validate();
      request.validate();
    });
    if (job_.request.count > 1 && !latents_.empty()) {
      throw UsageError("with --latents, --count would make the same picture each time");
    }
    const int64_t width = request.grid().width * diffusion::kLatentScale;
    const int64_t height = request.grid().height * diffusion::kLatentScale;
    if (width != request.width || height != request.height) {
      console.warn(fmt::format("each side is a multiple of {}, so {} x {} is rounded to {} x {}",
                               diffusion::kSideStep, request.width, request.height, width, height));
    }
  }

  [[nodiscard]] engine::PictureModelRequest model_request(const SharedFlags& shared) const {
    if (!model_.empty() && (!model_dir_.empty() || !repo_.empty())) {
      throw UsageError("give --model, or --model-dir or --repo, but not both");
    }
    std::error_code ignored;
    if (!model_dir_.empty() && !fs::is_directory(model_dir_, ignored)) {
      throw Error(ErrorCode::kNotFound, "{}: there is no such folder", model_dir_);
    }
    const std::string& model = !model_dir_.empty() ? model_dir_ : !repo_.empty() ? repo_ : model_;
    return {shared.request(model), quant_};
  }

  void read_arrays(const diffusion::Bundle& bundle) {
    diffusion::Request& request = job_.request.first;
    if (!latents_.empty()) {
      request.latents = read_npy(latents_, request.grid().pixels(), bundle.latent_channels);
    }
    if (!embeds_.empty()) {
      request.prompt_states = read_npy(
          embeds_, diffusion::tokenize_prompt(bundle, request.prompt).rows(), bundle.text_width);
    }
  }

  static Json as_json(const JobResult& result, double load_seconds, const Backend& backend) {
    Json pictures = Json::array();
    for (const auto& [path, seed] : result.pictures) {
      pictures.push_back({{"path", path.string()}, {"seed", seed_as_json(seed)}});
    }
    Json object = pictures[0];
    object["images"] = pictures;
    object["stats"] = {{"backend", backend.name()},         {"isa", backend.device()},
                       {"threads", backend.threads()},      {"load_s", load_seconds},
                       {"encode_s", result.encode_seconds}, {"step_s", result.step_seconds},
                       {"decode_s", result.decode_seconds}, {"peak_rss_mb", peak_resident_mb()}};
    object["stats"]["skipped_steps"] = result.skipped_steps;
    return object;
  }

  PictureJob job_;
  std::optional<std::string> prompt_;
  engine::Shortcuts shortcuts_;
  const char* scale_flag_ = "--true-cfg-scale";
  PictureFlags picture_flags_;
  std::array<std::optional<int64_t>, 2> size_;  // Width and height.
  int64_t width_ = 0;
  int64_t height_ = 0;
  fs::path latents_;
  fs::path embeds_;
  std::string model_;
  std::string model_dir_;
  std::string repo_;
  std::string quant_;
  bool shows_version_ = false;
};

}  // namespace

std::unique_ptr<Command> make_image_command() { return std::make_unique<ImageCommand>(); }

}  // namespace minnow::cli
