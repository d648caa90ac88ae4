#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "base/files.h"
#include "formats/mnn/write_graph.h"

namespace minnow::mnn {

/// Appends records to an external weight file. An `external` vector is a record's offset, followed
/// by the sizes of its parts.
class WeightWriter {
 public:
  struct Record {
    std::vector<int64_t> external;
    StoredMatrix place;
    bool wide_dims = false;  // The header's extents take four bytes each.
  };

  explicit WeightWriter(const std::filesystem::path& path) : file_(path) {}

  /// An unquantised matrix is stored as halves if `as_halves`, else as floats.
  Record add_matrix(const Matrix& matrix, std::span<const float> bias, bool as_halves);
  // These two return the `external` vector.
  std::vector<int64_t> add_widened(Storage storage, const Bytes& bytes, int64_t count);
  std::vector<int64_t> add_floats(std::initializer_list<std::span<const float>> parts);
  void commit() { file_.commit(); }

 private:
  void append_header(const Matrix& matrix, bool wide_dims);
  void append_rows(const Matrix& matrix, bool as_halves);

  AtomicFile file_;
};

}  // namespace minnow::mnn
