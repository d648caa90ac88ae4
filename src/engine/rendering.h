#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "diffusion/pipeline.h"
#include "engine/models.h"

// From what a user calls an image model to a pipeline.

namespace minnow::engine {

struct PictureModelRequest {
  /// An empty `source.model` means the published Qwen-Image 2.1. Of the flags, only the threads,
  /// the back end, the precision and fusion apply.
  ModelRequest source;
  /// "fp16", "int8" or "int4": which of the published bundles, or what a checkpoint is converted
  /// to. If empty, a published one that is already on this machine, or else int8.
  std::string quant;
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

/// What is needed to render a picture again, for image::EncodeOptions::text. Pictures get
/// passed around, so the prompts are among them only `with_prompts`.
[[nodiscard]] std::vector<std::pair<std::string, std::string>> picture_settings(
    const diffusion::Request& request, const diffusion::Pipeline& pipeline, bool with_prompts);

}  // namespace minnow::engine
