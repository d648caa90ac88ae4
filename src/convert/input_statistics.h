#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/thread_pool.h"

namespace minnow::convert {

/// What the inputs of a matrix say about how to round it.
///
/// With H the inputs' second moments, a row of errors e costs e H e'. H is kept only within groups
/// of neighbouring columns, and is factored as (I + F') D (I + F), with F strictly lower and D
/// diagonal. The cost is then the sum of D[j] (e[j] + sum of F[j][i] e[i] over i < j)^2, so a
/// column that is rounded after others can cancel their errors, as in GPTQ.
struct InputStatistics {
  struct Group {
    std::vector<int64_t> columns;  // In the order of rounding: the strongest input first.
    int64_t stride = 0;            // The count of columns, rounded up to whole tiles.
    std::vector<float> feedback;   // F, [stride, stride].
  };

  std::vector<float> importance;  // D, by column, scaled so that the largest is 1.
  std::vector<Group> groups;
};

/// `inputs` is [samples, columns]. `caution`, from 0 up, shrinks the correlations towards none:
/// with few samples some are chance, and acting on them adds error. Throws kNumeric if an input is
/// not finite.
[[nodiscard]] InputStatistics measure_inputs(std::span<const float> inputs, int64_t columns,
                                             float caution, ThreadPool& pool);

}  // namespace minnow::convert
