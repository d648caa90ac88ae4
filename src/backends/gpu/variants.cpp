#include "backends/gpu/variants.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <sstream>

#include "base/error.h"

namespace minnow::gpu {
namespace {

struct VariantWord {
  std::string text;
  std::function<void(Variants&)> set;
};

std::vector<VariantWord> variant_words() {
  std::vector<VariantWord> words;
  for (const GemvShape& shape : kGemvShapes) {
    const std::string size = fmt::format("{}x{}x{}", shape.threads, shape.slices, shape.columns);
    words.push_back({"gemv-" + size, [shape](Variants& all) { all.gemv = shape; }});
    words.push_back({"gemv-dots-" + size, [shape](Variants& all) { all.gemv_dots = shape; }});
  }
  words.insert(words.end(),
               {{"subgroups", [](Variants& all) { all.subgroups = true; }},
                {"gemv-images", [](Variants& all) { all.gemv_images = true; }},
                {"gemm-halves", [](Variants& all) { all.gemm = GemmKind::kHalves; }},
                {"gemm-dots", [](Variants& all) { all.gemm = GemmKind::kDots; }},
                {"gemm-matrices", [](Variants& all) { all.gemm = GemmKind::kMatrices; }},
                {"gemm-images", [](Variants& all) { all.gemm_images = true; }},
                {"mapped-weights", [](Variants& all) { all.mapped_weights = true; }}});
  return words;
}

}  // namespace

Variants starting_variants(const DeviceInfo& device) {
  Variants variants;
  if (device.kind != DeviceKind::kDiscrete) return variants;
  for (const GemvShape& shape : kGemvShapes) {
    if (shape.threads <= device.max_threads) variants.gemv = shape;
  }
  return variants;
}

bool offers(const DeviceInfo& device, const Variants& variants) {
  const int threads =
      std::max(variants.gemv.threads, variants.gemv_dots.value_or(GemvShape()).threads);
  const bool needs_dots = variants.gemv_dots || variants.gemm == GemmKind::kDots;
  return threads <= device.max_threads && (!needs_dots || device.has_dots) &&
         (!variants.subgroups || device.subgroup_size > 1) &&
         (variants.gemm != GemmKind::kMatrices || device.matrix_side > 0) &&
         (!(variants.gemv_images || variants.gemm_images) || device.max_image_bytes > 0) &&
         (!variants.mapped_weights || device.borrows_memory);
}

std::string to_words(const Variants& variants) {
  std::vector<std::string> said;
  for (const VariantWord& word : variant_words()) {
    Variants changed = variants;
    word.set(changed);
    if (changed == variants) said.push_back(word.text);
  }
  return fmt::to_string(fmt::join(said, " "));
}

Variants variants_of(std::string_view words) {
  const std::vector<VariantWord> known = variant_words();
  Variants variants;
  std::istringstream stream{std::string(words)};
  for (std::string text; stream >> text;) {
    const auto word = std::ranges::find(known, text, &VariantWord::text);
    if (word == known.end()) {
      std::string all;
      for (const VariantWord& each : known) all += " " + each.text;
      throw Error(ErrorCode::kInvalidArgument, "'{:.100}' is no kernel variant; they are:{}", text,
                  all);
    }
    word->set(variants);
  }
  return variants;
}

}  // namespace minnow::gpu
