#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "formats/mnn/model_file.h"
#include "llm/media.h"
#include "runtime/backend.h"
#include "vision/patches.h"

namespace minnow::vision {

/// Every model of the family stops here; older bundles do not record it.
constexpr int64_t kMaxTokens = 16384;
constexpr int kMaxPatchSide = 64;

/// A vision graph, of the kind that Qwen2-VL brought in: what it takes and how to run it.
/// Which inputs the graph has decides how it is fed. Immutable.
class Tower {
 public:
  /// Reads no weights. Throws kUnsupported, naming the inputs, for a tower of another kind.
  Tower(const std::filesystem::path& file, std::string_view model_name);

  /// Whether it blends a learned table of positions.
  [[nodiscard]] bool has_table() const;
  /// In pixels. A graph that cuts the patches itself declares none.
  [[nodiscard]] std::optional<int> patch_side() const;

  /// Its symbols are the grid's rows and columns if it takes pixels, else the number of tokens.
  /// Throws unless its rows have `width` elements.
  [[nodiscard]] Graph import(const PatchFormat& format, int64_t width) const;

  /// `runner` runs `graph`, which is import()'s or was compiled from it.
  [[nodiscard]] static llm::MediaRows run(const Graph& graph, Runner& runner,
                                          const PatchFormat& format, const image::Image& image,
                                          PictureGrid grid, const std::filesystem::path& file,
                                          const CancelToken* cancel);

 private:
  [[nodiscard]] bool has_input(const char* name) const { return file_.find_input(name) != nullptr; }
  ValueId bind(GraphBuilder& builder, const mnn::InputInfo& input, const Shape& grid,
               int token_side) const;

  mnn::ModelFile file_;
};

}  // namespace minnow::vision
