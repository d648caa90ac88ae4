#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/step.h"
#include "kernels/vector.h"

// The bodies of the plain steps. A template's T is the data's type: float or int32_t.

namespace minnow::cpu::plain {

// ---- indexing.cpp

void pad(const op::Pad& options, const Invocation& call);
void gather_nd(const Invocation& call);
void gather_elements(const op::GatherElements& options, const Invocation& call);
template <typename T>
void scatter_nd(const op::ScatterNd& options, const Invocation& call);
template <typename T>
void scatter_elements(const op::ScatterElements& options, const Invocation& call);
template <typename T>
void non_zero(const Invocation& call);
template <typename T>
void range(const Invocation& call);

// ---- along_axis.cpp

template <typename T>
void reduce(const op::Reduce& options, const kernels::VectorKernels& vector,
            const Invocation& call);
template <typename T>
void cum_sum(const op::CumSum& options, const Invocation& call);
template <typename T>
void top_k(const op::TopK& options, const Invocation& call);

// ---- pictures.cpp

/// The input pixels along one axis that make one output pixel.
struct Taps {
  int count = 1;
  std::array<int64_t, 4> index{};
  std::array<float, 4> weight{1};
};

/// For pixel `at`, when an axis of `from` pixels becomes one of `to`.
[[nodiscard]] Taps find_taps(const op::Resize& options, int64_t at, int64_t from, int64_t to);

void unfold(const op::Unfold& options, const Invocation& call);
void pool(const op::Pool& options, const kernels::VectorKernels& vector, const Invocation& call);
void resize(const op::Resize& options, const Invocation& call);

}  // namespace minnow::cpu::plain
