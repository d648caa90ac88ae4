// Finds or downloads the image model that a request names.

#include <algorithm>
#include <array>
#include <optional>

#include "api/backends.h"
#include "api/downloads.h"
#include "api/pictures.h"
#include "base/environment.h"
#include "convert/convert.h"

namespace minnow::api {
namespace {

namespace fs = std::filesystem;

// In the order of preference.
constexpr std::array<std::string_view, 3> kVariants{"int8", "int4", "fp16"};
constexpr int64_t kPublishedBlock = 32;

std::string published_name(std::string_view variant) {
  return fmt::format("yunfengwang/Qwen-Image-2.1-MNN-{}", variant);
}

#ifdef MINNOW_HAS_HUB

hub::Settings picture_hub_settings(bool offline) {
  hub::Settings settings = hub::Settings::from_environment();
  settings.offline = settings.offline || offline;
  if (const auto mirror = environment("QWEN_IMAGE_MNN_ENDPOINT")) {
    settings.endpoint = *mirror;
    settings.token.clear();  // It was not given for that host.
  }
  return settings;
}

std::optional<fs::path> find_download(const std::string& name) {
  const hub::Settings settings = picture_hub_settings(true);
  return settings.cache.empty() ? std::nullopt : hub::find_cached(name, settings);
}

void announce(const hub::Plan& plan, const Monitor& monitor) {
  if (std::ranges::none_of(plan.listing, [](const hub::RemoteFile& file) {
        return file.path == "dit.mnn" || file.path == "model_index.json";
      })) {
    throw Error(ErrorCode::kUnsupported, "{} is not an image model: it has no dit.mnn", plan.name);
  }
  if (plan.missing_bytes == 0) return;
  const auto bytes = static_cast<double>(plan.missing_bytes);
  monitor.warn(fmt::format(
      "downloading {} of {}. Qwen-Image 2.1 is under the Qwen Research License: it is for research "
      "only, and not for commercial use",
      bytes < 1e9 ? fmt::format("{:.1f} MB", bytes / 1e6) : fmt::format("{:.1f} GB", bytes / 1e9),
      plan.name));
}

fs::path fetch_announced(const std::string& name, bool offline, const Monitor& monitor) {
  if (auto folder = find_download(name)) return *folder;
  const hub::Settings settings = picture_hub_settings(offline);
  hub::Plan plan;
  try {
    plan = hub::plan_download(name, settings, monitor);
  } catch (const Error& unreachable) {
    if (unreachable.code() == ErrorCode::kCancelled) throw;
    try {
      // Another program may have left the files in the cache.
      return hub::fetch(name, picture_hub_settings(true), monitor);
    } catch (const Error&) {
      throw Error(unreachable);
    }
  }
  announce(plan, monitor);
  return hub::download(plan, settings, monitor);
}

#else

std::optional<fs::path> find_download(const std::string&) { return std::nullopt; }

fs::path fetch_announced(const std::string& name, bool offline, const Monitor& monitor) {
  return fetch_model(name, offline, monitor);
}

#endif

// The folder that the qwen-image-mnn command downloaded. That command skips a weight file that it
// fails to fetch, so the graphs are checked against their weights.
std::optional<fs::path> find_in_peer_cache(std::string_view variant, const Monitor& monitor) {
  const auto root = environment("QWEN_IMAGE_MNN_HOME");
  const auto home = environment("HOME");
  if (!root && !home) return std::nullopt;
  fs::path folder = (root ? fs::path(*root) : fs::path(*home) / ".cache/qwen-image-mnn") / variant;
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

fs::path locate_published(const PictureModelRequest& request, const Monitor& monitor) {
  for (const std::string_view variant : kVariants) {
    if (!request.quant.empty() && request.quant != variant) continue;
    if (auto folder = find_download(published_name(variant))) return *folder;
    if (auto folder = find_in_peer_cache(variant, monitor)) return *folder;
  }
  return fetch_announced(published_name(request.quant.empty() ? kVariants[0] : request.quant),
                         request.source.offline, monitor);
}

fs::path locate_named(const ModelRequest& request, const Monitor& monitor) {
  const std::string& model = request.model;
  if (!names_download(model)) return locate(request, monitor);
  try {
    return fetch_announced(model, request.offline, monitor);
  } catch (const Error& error) {
    throw error.within(fmt::format("there is no folder {}, so the hub was tried", model));
  }
}

}  // namespace

bool is_picture_model(const fs::path& path) {
  return diffusion::Bundle::is_at(path) || convert::is_image_checkpoint(path);
}

bool names_picture_model(const ModelRequest& request, const Monitor& monitor) {
  const bool published =
      request.model.starts_with(published_name("")) && names_download(request.model);
  return published || is_picture_model(locate(request, monitor));
}

fs::path locate_picture_model(const PictureModelRequest& request, const Monitor& monitor) {
  if (!request.quant.empty() && std::ranges::find(kVariants, request.quant) == kVariants.end()) {
    throw Error(ErrorCode::kInvalidArgument, "the variants are fp16, int8 and int4, not \"{}\"",
                request.quant);
  }
  if (request.source.model.empty()) return locate_published(request, monitor);
  fs::path source = locate_named(request.source, monitor);
  if (diffusion::Bundle::is_at(source) || !convert::is_image_checkpoint(source)) return source;
  const int bits = request.quant == "fp16" ? convert::kHalfBits : request.quant == "int4" ? 4 : 8;
  return convert::converted_bundle(source, {.bits = bits,
                                            .block = kPublishedBlock,
                                            .threads = request.source.flags.threads.value_or(0),
                                            .monitor = monitor});
}

}  // namespace minnow::api
