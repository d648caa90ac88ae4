#pragma once

#include <cstdint>

#include "formats/mnn/model_file.h"
#include "llm/bundle.h"
#include "llm/vision/patches.h"
#include "runtime/backend.h"

namespace minnow::llm {

/// A bundle's vision graph, of the kind that Qwen2-VL brought in: what it takes and how to run it.
/// Which inputs the graph has decides how it is fed. Immutable.
class Tower {
 public:
  /// Reads no weights. Throws kUnsupported, naming the inputs, for a tower of another kind.
  explicit Tower(const Bundle& bundle);

  /// With the model's own limits on pixels.
  [[nodiscard]] const PatchFormat& format() const { return format_; }

  /// Its symbols are the grid's rows and columns if it takes pixels, else the number of tokens.
  /// Throws unless its rows have `width` elements.
  [[nodiscard]] Graph import(int64_t width) const;

  /// `runner` runs `graph`, which is import()'s or was compiled from it.
  [[nodiscard]] PictureEmbeddings run(const Graph& graph, Runner& runner, const image::Image& image,
                                      PictureGrid grid, const CancelToken* cancel) const;

 private:
  [[nodiscard]] bool has_input(const char* name) const { return file_.find_input(name) != nullptr; }
  void check_inputs(const Bundle& bundle) const;
  ValueId bind(GraphBuilder& builder, const mnn::InputInfo& input, const Shape& grid) const;

  mnn::ModelFile file_;
  PatchFormat format_;
  int table_side_ = 0;  // Of the learned positions; 0 if the graph has none.
};

}  // namespace minnow::llm
