#pragma once

// The row of the table for the instruction set that this file is being compiled for.

#include "kernels/matmul_floats.h"
#include "kernels/matmul_int8.h"
#include "kernels/matmul_winograd.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr MatmulKernels kMatmulRow{
    kMatmulIsa,      kTileRows,    kMaxGroup,       quantise,       multiply_int8,
    multiply_floats, add_products, winograd_filter, winograd_input, winograd_output};

}  // namespace
}  // namespace minnow::kernels::simd
