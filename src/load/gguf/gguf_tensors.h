#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "formats/gguf/file.h"
#include "load/checkpoint/decoder_spec.h"
#include "load/checkpoint/tensor_source.h"

namespace minnow::load {

/// By the file's own name for it. Extents of 1 do not count in the shape. A tensor that is missing,
/// has another shape or is not finite throws kBadModel.
[[nodiscard]] std::vector<float> read_gguf_floats(const gguf::File& file, const std::string& name,
                                                  const std::vector<int64_t>& shape);

/// A GGUF file's tensors under the names that transformers gives a decoder's, with no prefix, or a
/// BERT's. Matrices are views of the file. One thread at a time may use it.
class GgufTensors final : public TensorSource {
 public:
  /// Both must outlive it. Of a BERT's `spec`, only the width is read.
  GgufTensors(const gguf::File& file, const DecoderSpec& spec);

  [[nodiscard]] Projection projection(const std::string& name,
                                      const std::vector<int64_t>& shape) const override;
  [[nodiscard]] std::vector<float> floats(const std::string& name,
                                          const std::vector<int64_t>& shape) const override;
  [[nodiscard]] std::shared_ptr<const Matrix> embeddings() const override { return embeddings_; }
  [[nodiscard]] Projection output_projection() const override;

  /// Its first `rows` rows.
  [[nodiscard]] Projection output_projection(int64_t rows) const;

  /// Throws kUnsupported if a layer, other than a head for drafts, has a tensor that was never
  /// asked for, since the model would be another without it.
  void refuse_unused() const;

 private:
  /// Some rows of a stored matrix, or of a stack of them.
  struct Place {
    std::string name;            // Without ".weight".
    std::vector<int64_t> shape;  // Of the whole tensor.
    int64_t first = 0;
  };

  [[nodiscard]] bool has(const std::string& name) const { return file_.find(name) != nullptr; }
  [[nodiscard]] std::string stored_name(const std::string& name) const;
  [[nodiscard]] Place place_of(const std::string& name, int64_t rows, int64_t columns) const;
  [[nodiscard]] Projection rows_at(const Place& place, int64_t rows) const;

  const gguf::File& file_;
  const DecoderSpec& spec_;
  std::shared_ptr<const Matrix> embeddings_;
  mutable std::set<std::string> taken_;
};

}  // namespace minnow::load
