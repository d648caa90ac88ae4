#pragma once

#include <cstdint>

#include "base/cancel.h"
#include "base/thread_pool.h"
#include "convert/input_statistics.h"
#include "graph/matrix.h"

namespace minnow::convert {

struct WeightFormat {
  int bits = 4;        // 2 to 8.
  int64_t block = 64;  // The most weights that share a scale and an offset; 0 for a whole row.
  bool half_scales = false;
};

/// The largest multiple of 16, up to `wanted`, that divides `columns`; else `columns`.
[[nodiscard]] int64_t fitting_block(int64_t columns, int64_t wanted);

/// Searches each block's scale and offset for the least error. With `statistics`, which may be
/// null, that is the error in the matrix's outputs rather than in its weights. The result does not
/// depend on the number of threads, and the source's pages leave memory as they are used. A weight
/// that is not finite throws kBadModel.
[[nodiscard]] Matrix quantise(const Matrix& source, const WeightFormat& format,
                              const InputStatistics* statistics, ThreadPool& pool,
                              const CancelToken* cancel = nullptr);

/// Lets the pages of some rows of an unquantised matrix leave memory.
void release_rows(const Matrix& matrix, int64_t first, int64_t count);

}  // namespace minnow::convert
