// Finds or downloads the image model that a request names.

#include <algorithm>
#include <array>
#include <optional>

#include "base/environment.h"
#include "base/os/process.h"
#include "convert/convert.h"
#include "engine/backends.h"
#include "engine/downloads.h"
#include "engine/rendering.h"

namespace minnow::engine {
namespace {

namespace fs = std::filesystem;

// In the order of preference.
constexpr std::array<std::string_view, 3> kVariants{"int8", "int4", "fp16"};
constexpr int64_t kPublishedBlock = 32;

// The folder that the qwen-image-mnn command downloaded. That command skips a weight file that it
// fails to fetch, so the graphs are checked against their weights.
std::optional<fs::path> find_in_peer_cache(std::string_view variant, const Monitor& monitor) {
  const auto root = environment("QWEN_IMAGE_MNN_HOME");
  const fs::path home = os::home_folder();
  if (!root && home.empty()) return std::nullopt;
  fs::path folder = (root ? fs::path(*root) : home / ".cache/qwen-image-mnn") / variant;
  if (!diffusion::Bundle::is_at(folder)) return std::nullopt;
  try {
    const diffusion::Pipeline checked(diffusion::Bundle::open(folder),
                                      {.backend = make_backend("cpu", 1), .fuse = false});
    return folder;
  } catch (const Error& error) {
    monitor.warn(
        fmt::format("not using {}, which is not whole: {}", folder.string(), error.what()));
    return std::nullopt;
  }
}

fs::path completed(const std::string& name, fs::path download, const PictureModelRequest& request,
                   const Monitor& monitor) {
  if (request.reads_pictures && diffusion::Bundle::is_at(download)) {
    complete_picture_model(name, download, request.source.offline, monitor);
  }
  return download;
}

fs::path locate_published(const PictureModelRequest& request, const Monitor& monitor) {
  for (const std::string_view variant : kVariants) {
    if (!request.quant.empty() && request.quant != variant) continue;
    const std::string name = published_picture_model(variant);
    if (auto folder = find_download(name)) return completed(name, *folder, request, monitor);
    if (auto folder = find_in_peer_cache(variant, monitor)) return *folder;
  }
  if (request.reads_references) throw diffusion::missing_tower_error();
  return fetch_model(published_picture_model(request.quant.empty() ? kVariants[0] : request.quant),
                     ModelUse::kPictures, request.source.offline, monitor);
}

}  // namespace

bool is_picture_model(const fs::path& path) {
  return diffusion::Bundle::is_at(path) || convert::is_image_checkpoint(path);
}

bool names_picture_model(const ModelRequest& request, const Monitor& monitor) {
  const bool published = is_published_picture_model(request.model) && names_download(request.model);
  return published || is_picture_model(locate(request, monitor));
}

fs::path locate_picture_model(const PictureModelRequest& request, const Monitor& monitor) {
  if (!request.quant.empty() && std::ranges::find(kVariants, request.quant) == kVariants.end()) {
    throw Error(ErrorCode::kInvalidArgument, "the variants are fp16, int8 and int4, not \"{}\"",
                request.quant);
  }
  if (request.source.model.empty()) return locate_published(request, monitor);
  if (const std::string& name = request.source.model;
      request.reads_references && is_published_picture_model(name) && names_download(name) &&
      !find_download(name)) {
    throw diffusion::missing_tower_error();
  }
  fs::path source = locate(request.source, monitor, ModelUse::kPictures);
  if (names_download(request.source.model)) {
    source = completed(request.source.model, source, request, monitor);
  }
  if (diffusion::Bundle::is_at(source) || !convert::is_image_checkpoint(source)) return source;
  const int bits = request.quant == "fp16" ? convert::kHalfBits : request.quant == "int4" ? 4 : 8;
  return convert::converted_bundle(source, {.bits = bits,
                                            .block = kPublishedBlock,
                                            .threads = request.source.flags.threads.value_or(0),
                                            .monitor = monitor});
}

}  // namespace minnow::engine
