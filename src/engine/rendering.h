#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "diffusion/pipeline.h"
#include "diffusion/preview.h"
#include "diffusion/resume_file.h"
#include "engine/given_pictures.h"
#include "engine/models.h"

// From what a user calls an image model to a pipeline, and from a request to pictures.

namespace minnow::engine {

struct PictureModelRequest {
  /// An empty `source.model` means the published Qwen-Image 2.1. Of the flags, only the threads,
  /// the back end, the precision and fusion apply.
  ModelRequest source;
  /// "fp16", "int8" or "int4": which of the published bundles, or what a checkpoint is converted
  /// to. If empty, a published one that is already on this machine, or else int8.
  std::string quant;
  /// Whether pictures will be given to it. A download that lacks the VAE's encoder then gets it.
  bool reads_pictures = false;
  /// Whether some are references. A published bundle cannot take those, so none is downloaded.
  bool reads_references = false;
};

/// Whether a path from locate() is meant as an image model, whole or not, rather than a chat model.
[[nodiscard]] bool is_picture_model(const std::filesystem::path& path);

/// The same for a request, which is downloaded unless its name tells.
[[nodiscard]] bool names_picture_model(const ModelRequest& request, const Monitor& monitor);

/// The bundle's folder; a checkpoint is converted on first use. Before a download, a warning states
/// its size and the licence.
[[nodiscard]] std::filesystem::path locate_picture_model(const PictureModelRequest& request,
                                                         const Monitor& monitor = {});

/// Downloads as needed and checks every graph, but reads no weights. The back end is checked first.
[[nodiscard]] std::unique_ptr<diffusion::Pipeline> open_pipeline(const PictureModelRequest& request,
                                                                 const Monitor& monitor = {});

/// What the command, the server and the C API each translate their own spellings into.
struct RenderRequest {
  diffusion::Request first;  // Each further picture takes the next seed.
  int count = 1;
  bool opaque = false;  // Whether any transparency is laid over white.
  /// Pictures get passed around, so their settings have the prompts only if this is set.
  bool embed_prompt = false;

  /// `index` counts from 0.
  [[nodiscard]] diffusion::Seed seed_of(int index) const;
};

struct RenderedPicture {
  diffusion::Render render;
  /// What is needed to render it again, for image::EncodeOptions::text.
  std::vector<std::pair<std::string, std::string>> settings;
};

/// The request's `index`th picture. If `resumed` is not null and has steps done, it goes on from
/// the last of them; the hooks may change it meanwhile.
[[nodiscard]] RenderedPicture render_picture(diffusion::Pipeline& pipeline,
                                             const RenderRequest& request, int index,
                                             const Monitor& monitor,
                                             const diffusion::RenderHooks& hooks = {},
                                             const diffusion::ResumePoint* resumed = nullptr);

/// With no work done, and with all the settings that determine the request's pictures.
[[nodiscard]] diffusion::ResumePoint starting_point(const diffusion::Pipeline& pipeline,
                                                    const RenderRequest& request);

/// Rough pictures of renders in progress, at their full size. Only the first takes any time.
class Previews {
 public:
  /// `pipeline` must outlive it.
  Previews(const diffusion::Pipeline& pipeline, const RenderRequest& request)
      : pipeline_(pipeline), grid_(request.first.grid()) {}

  [[nodiscard]] image::Image draw(const diffusion::StepResult& step, const CancelToken* cancel);

 private:
  const diffusion::Pipeline& pipeline_;
  diffusion::Grid grid_;
  std::optional<diffusion::Previewer> previewer_;
};

}  // namespace minnow::engine
