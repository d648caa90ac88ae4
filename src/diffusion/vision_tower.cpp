#include "diffusion/vision_tower.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "diffusion/network.h"

namespace minnow::diffusion {
namespace {

constexpr int64_t kPatchValues = vision::kPatchPlanes * kLatentScale * kLatentScale;
constexpr int kMaxTableSide = 4096;
constexpr int64_t kMostLeastPixels = int64_t{1024} * 1024;

vision::PatchFormat read_patch_format(const Bundle& bundle) {
  if (std::error_code ignored;
      !std::filesystem::exists(bundle.folder / kVisionTowerFile, ignored)) {
    throw missing_tower_error();
  }
  const std::filesystem::path path = bundle.folder / kVisionConfigFile;
  const Json config = read_json_file(path, ErrorCode::kBadModel);
  vision::PatchFormat format;
  try {
    config.at("table_side").get_to(format.table_side);
    config.at("min_pixels").get_to(format.min_pixels);
    config.at("pixel_mean").get_to(format.pixels.mean);
    config.at("pixel_scale").get_to(format.pixels.scale);
  } catch (const Json::exception& error) {
    throw Error(ErrorCode::kBadModel, "{}: {}", path.string(), error.what());
  }
  if (format.table_side < 1 || format.table_side > kMaxTableSide || format.min_pixels < 0 ||
      format.min_pixels > kMostLeastPixels) {
    throw Error(ErrorCode::kBadModel, "{}: 'table_side' or 'min_pixels' is out of range",
                path.string());
  }
  return format;
}

// Its symbol counts slots, and its outputs are the planes of a SeenPicture.
Graph import_vision_tower(const Bundle& bundle) {
  const mnn::ModelFile file(bundle.folder / kVisionTowerFile);
  GraphBuilder b;
  const Dim slots = b.symbol("slots");
  const Dim patches = slots * vision::kGroupPatches;
  const std::map<std::string, ValueId> inputs{
      {"patches", b.input("patches", DType::kF32, {patches, kPatchValues})},
      {"position_ids", b.input("positions", DType::kI32, {2, patches})},
      {"idx_tensor", b.input("cells", DType::kI32, {4, patches})},
      {"weight_tensor", b.input("weights", DType::kF32, {4, patches})}};
  std::vector<std::string> wanted{"image_embeds"};
  if (file.has_output("deepstack_feature")) wanted.emplace_back("deepstack_feature");
  for (const ValueId output : import_outputs(file, b, inputs, wanted)) {
    const auto planes = product(b.shape(output)).divide_exactly(slots * bundle.text_width);
    if (b.extent(output, -1) != bundle.text_width || !planes || !planes->is_constant()) {
      throw Error(ErrorCode::kBadModel, "{}: it gives {}, but the text encoder has a width of {}",
                  file.path().string(), to_string(b.shape(output)), bundle.text_width);
    }
    const ValueId stacked = b.reshape(output, {*planes, slots, bundle.text_width});
    for (int64_t plane = 0; plane < planes->constant(); ++plane) {
      b.output(fmt::format("plane {}", b.graph().outputs.size()), b.slice(stacked, 0, plane, 1));
    }
  }
  return b.finish();
}

}  // namespace

Error missing_tower_error() {
  return {ErrorCode::kUnsupported,
          "this bundle has no vision tower ({}), which an edit with reference images needs. "
          "The published bundles have none; `minnow convert Qwen/Qwen-Image-2.1 --out FOLDER` "
          "writes a bundle that does. A starting picture with a strength or a mask needs no "
          "tower",
          kVisionTowerFile};
}

std::string vision_config_text(const vision::PatchFormat& format) {
  const Json config{{"table_side", format.table_side},
                    {"min_pixels", std::min(format.min_pixels, kMostLeastPixels)},
                    {"pixel_mean", format.pixels.mean},
                    {"pixel_scale", format.pixels.scale}};
  return dump_json(config, 2) + "\n";
}

VisionTower::VisionTower(const Bundle& bundle, Device device)
    : device_(std::move(device)),
      format_(read_patch_format(bundle)),
      program_(device_.compile(import_vision_tower(bundle))) {}

SeenPicture VisionTower::see(const image::Image& picture, const CancelToken* cancel) const {
  SeenPicture seen{{picture.height / format_.token_side(), picture.width / format_.token_side()}};
  const std::vector<float> patches =
      vision::cut_patches(format_, image::over_white(picture), seen.slots);
  const std::vector<int32_t> positions = vision::patch_positions(seen.slots);
  const vision::TableBlend blend = vision::blend_table(seen.slots, format_.table_side);
  const std::array<const void*, 4> inputs{patches.data(), positions.data(), blend.cells.data(),
                                          blend.weights.data()};
  const auto runner = device_.load(program_);
  device_.run(*runner,
              {.symbols = std::array{token_count(seen.slots)}, .inputs = inputs, .cancel = cancel});
  for (int output = 0; output < std::ssize(program_.graph.outputs); ++output) {
    const std::span<const float> plane = runner->floats(output);
    require_finite(plane, "the vision tower's outputs");
    seen.planes.emplace_back(plane.begin(), plane.end());
  }
  return seen;
}

int64_t VisionTower::memory_needed(const Grid& grid) const {
  std::vector<int64_t> symbols{grid.pixels() / vision::kGroupPatches};
  symbols.resize(program_.graph.symbols.size());
  return program_.arena_bytes(symbols) + grid.pixels() * kPatchValues * int64_t{sizeof(float)};
}

}  // namespace minnow::diffusion
