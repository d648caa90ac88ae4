#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "graph/matrix.h"
#include "kernels/matmul.h"

// Rearranging a Matrix into the panels that the kernels read. The layout is the same for every
// instruction set.

namespace minnow::cpu {

/// Changes whenever the bytes that pack_panels() writes do.
constexpr uint64_t kPanelLayoutVersion = 3;

/// What becomes of a quantised matrix's scales and offsets. Packed files hold these numbers.
enum class Narrowing : uint8_t { kNone, kHalves, kWords };

/// A matrix as the kernels read it.
struct PackedMatrix {
  kernels::PanelFormat format;
  std::shared_ptr<const std::byte> panels;  // Null if they are packed as they are used.
  bool meets_many_rows = false;             // As LoadOptions::many_rows.
};

[[nodiscard]] kernels::PanelFormat panel_format(const Matrix& matrix,
                                                Narrowing narrowing = Narrowing::kNone);
[[nodiscard]] kernels::PanelFormat float_panel_format(Storage storage, int64_t depth);

[[nodiscard]] int64_t panel_count(int64_t columns);
[[nodiscard]] int64_t packed_bytes(const Matrix& matrix, Narrowing narrowing = Narrowing::kNone);

/// The working memory that pack_panels() needs; a multiple of a cache line.
[[nodiscard]] int64_t pack_scratch_bytes(const Matrix& matrix);

/// Writes panels [first, first + count) to `out`. Throws kBadModel if a scale is not finite.
/// It allocates memory only if it narrows.
void pack_panels(const Matrix& matrix, int64_t first, int64_t count, std::byte* scratch,
                 std::byte* out, Narrowing narrowing = Narrowing::kNone);

/// An fp32 panel of the `count` rows from `first`, whatever their storage. It is made in `scratch`,
/// which has widen_panel_bytes().
[[nodiscard]] const float* widen_panel(const Matrix& matrix, int64_t first, int64_t count,
                                       std::byte* scratch);
[[nodiscard]] int64_t widen_panel_bytes(const Matrix& matrix);

/// Hints about the source's pages of some panels: read them from the disk; let them leave memory.
void prefetch_panels(const Matrix& matrix, int64_t first, int64_t count);
void release_panels(const Matrix& matrix, int64_t first, int64_t count);

}  // namespace minnow::cpu
