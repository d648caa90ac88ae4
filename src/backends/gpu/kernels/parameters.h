// What the host tells each kernel. This file is compiled as C++, OpenCL C and GLSL, so it holds
// only structs of four-byte members, of at most 124 bytes, and constants. Offsets count four-byte
// words.

#ifndef IN_KERNEL
#pragma once

#include <cstdint>

#include "base/error.h"

#define CONSTANT(name, value) inline constexpr int name = (value)
#define STRUCT

namespace minnow::gpu {

/// A kernel's `int`.
struct Int {
  Int() = default;
  Int(int64_t wide) : value(static_cast<int32_t>(wide)) {
    if (value != wide) {
      throw Error(ErrorCode::kUnsupported, "the size {} is too large for a GPU kernel", wide);
    }
  }
  int32_t value = 0;
};
#endif

CONSTANT(kThreads, 64);       // In most work-groups.
CONSTANT(kWideThreads, 128);  // The most that a device has to allow.

// What a kernel can leave in the status word.
CONSTANT(kBadIndex, 1);
CONSTANT(kBadCacheEntry, 2);
CONSTANT(kSmallSubgroup, 3);

// ---- Pictures

struct WindowParameters {
  Int height;
  Int width;
  Int channels;
  Int out_height;
  Int out_width;
  Int kernel_y;
  Int kernel_x;
  Int stride_y;
  Int stride_x;
  Int dilation_y;
  Int dilation_x;
  Int pad_y;
  Int pad_x;
};

struct UnfoldParameters {
  Int count;
  STRUCT WindowParameters window;
};

struct ResizeParameters {
  Int count;
  Int height;
  Int width;
  Int channels;
  Int out_height;
  Int out_width;
  Int taps;
  Int taps_at;  // In the table: (index, weight) for each tap of each row, then of each column.
};

// ---- Products

// A unit is 16 bytes of one column. Units lie as [panel][unit][column], and scales likewise.
CONSTANT(kPanelColumns, 16);

// How weights are stored.
CONSTANT(kWeights4, 0);
CONSTANT(kWeights8, 1);
CONSTANT(kWeightsF16, 2);
CONSTANT(kWeightsBf16, 3);
CONSTANT(kWeightsF32, 4);
CONSTANT(kWeightsTensor, 5);  // Not packed: the second operand of a MatMul.

// Where the rows come from.
CONSTANT(kRowsAligned, 0);
CONSTANT(kRowsRagged, 1);   // Their length does not allow 16-byte loads.
CONSTANT(kRowsWindows, 2);  // Of a convolution, as [channel][y][x].
CONSTANT(kRowsPixels, 3);   // The same as [y][x][channel], which allows 16-byte loads.
CONSTANT(kRowsHalves, 4);   // As narrow_halves leaves them.

// What gemv does on the way in.
CONSTANT(kInputPlain, 0);
CONSTANT(kInputNormed, 1);  // An RMS norm.
CONSTANT(kInputRouted, 2);  // Each row is a route, which goes to the columns of one expert.

CONSTANT(kEpilogueNone, 0);
CONSTANT(kEpilogueResidual, 1);
// In the rest, columns alternate between a gate and the other factor.
CONSTANT(kEpilogueSiluGate, 2);
CONSTANT(kEpilogueGeluTanhGate, 3);
CONSTANT(kEpilogueGeluErfGate, 4);

CONSTANT(kTileDepth, 32);
CONSTANT(kGemmSide, 64);
CONSTANT(kStagedUnits, 128);  // Of each row, that gemv_dots rounds at a time.
CONSTANT(kStagedWords, 11);   // For each: at most eight of levels, and three of figures.

struct ProductParameters {
  Int first_row;  // The rows that the launch makes.
  Int rows;
  Int depth;
  Int first_column;  // The columns that the bound weights hold.
  Int columns;
  Int block_units;
  Int zero;
  Int scales_at;  // Each is followed by its offset, if any.
  Int half_scales;
  Int has_offset;
  Int bias_at;  // Negative if there is none.
  Int epilogue;
  Int ends[4];  // Where each output's columns end.
};

struct GemmParameters {
  STRUCT ProductParameters layer;
  Int group_columns;  // Of one group of a convolution; otherwise all.
  Int batches_at;     // A MatMul's layout, in the table.
  STRUCT WindowParameters window;
};

struct GemvParameters {
  STRUCT ProductParameters layer;
  float epsilon;  // Of the norm.
  Int expert_columns;
  Int routes_per_row;  // Of the input.
};

// ---- Experts. A route is one row's choice of one expert, numbered row * choices + slot.

struct RouteParameters {
  Int count;
  Int routes;
  Int experts;
  Int choices;
  Int width;
  Int tile_rows;
};

// ---- Moving elements. A layout is a rank and then, innermost first, each axis's extent and its
// stride in each operand.

struct CopyParameters {
  Int count;
  Int layout_at;
  Int source_at;
  Int target_at;
};

struct AxisParameters {
  Int count;
  Int extent;
  Int inner;    // Elements after the axis.
  Int indices;  // Of a gather.
};

// ---- Rows

CONSTANT(kReduceSum, 0);
CONSTANT(kReduceMean, 1);
CONSTANT(kReduceMax, 2);
CONSTANT(kReduceMin, 3);
CONSTANT(kReduceProduct, 4);

struct RowParameters {
  Int width;
  Int has_gain;
  Int has_bias;
  float epsilon;
};

struct TopParameters {
  Int width;
  Int wanted;
  Int largest;
};

struct RotationParameters {
  Int channels;  // The first of each head.
  Int interleaved;
};

struct RopeParameters {
  Int count;
  Int heads;
  Int size;
  STRUCT RotationParameters rotation;
};

// ---- Map. An instruction is a word with a byte each for its code and three registers.

CONSTANT(kMapRegisters, 24);

CONSTANT(kAbs, 0);
CONSTANT(kNeg, 1);
CONSTANT(kSquare, 2);
CONSTANT(kSign, 3);
CONSTANT(kFloor, 4);
CONSTANT(kCeil, 5);
CONSTANT(kRound, 6);
CONSTANT(kSqrt, 7);
CONSTANT(kRsqrt, 8);
CONSTANT(kReciprocal, 9);
CONSTANT(kExp, 10);
CONSTANT(kLog, 11);
CONSTANT(kSoftplus, 12);
CONSTANT(kSin, 13);
CONSTANT(kCos, 14);
CONSTANT(kErf, 15);
CONSTANT(kSigmoid, 16);
CONSTANT(kTanh, 17);
CONSTANT(kHardSwish, 18);
CONSTANT(kGeluTanh, 19);
CONSTANT(kGeluErf, 20);
CONSTANT(kSilu, 21);
CONSTANT(kAdd, 22);
CONSTANT(kSub, 23);
CONSTANT(kMul, 24);
CONSTANT(kDiv, 25);
CONSTANT(kMin, 26);
CONSTANT(kMax, 27);
CONSTANT(kPow, 28);
CONSTANT(kFloorDiv, 29);
CONSTANT(kFloorMod, 30);
CONSTANT(kBitAnd, 31);
CONSTANT(kBitOr, 32);
CONSTANT(kBitXor, 33);
CONSTANT(kLess, 34);
CONSTANT(kLessEqual, 35);
CONSTANT(kGreater, 36);
CONSTANT(kGreaterEqual, 37);
CONSTANT(kEqual, 38);
CONSTANT(kNotEqual, 39);
CONSTANT(kCast, 40);
CONSTANT(kSelect, 41);
CONSTANT(kOnIntegers, 64);  // Added to a code.

struct MapParameters {
  Int count;
  Int layout_at;
  Int tensors;  // The first registers; constants follow, then results.
  Int constants;
  Int instructions;
  Int program_at;  // In the table: the constants, then the instructions.
  Int starts[6];   // Where each tensor begins in its buffer.
};

// ---- Attention

CONSTANT(kCacheF32, 0);
CONSTANT(kCacheF16, 1);
CONSTANT(kCacheI8, 2);  // A scale follows each key and each value.
CONSTANT(kPagePositions, 64);
CONSTANT(kPrefillQueries, 16);    // Of a work-group.
CONSTANT(kMostShares, kThreads);  // Work-groups between which decoding divides the pages.
CONSTANT(kShareHeader, 2);  // The greatest score and the sum of the weights come before the values.

// A page holds keys as [head][word][position], and then values as [position][head][word].
struct CacheParameters {
  Int heads;
  Int key_size;
  Int value_size;
  Int key_words;
  Int value_words;
};

struct AttentionParameters {
  STRUCT CacheParameters cache;
  Int first_row;  // Of the segment, in the tensors.
  Int rows;
  /// In the table: the first row's position, the number of keys, and the place of each page in its
  /// buffer. They are kept out of here so that one token's commands serve for the next.
  Int context_at;
  Int first_page;  // The pages that the bound buffer holds.
  Int end_page;
  Int resumes;   // From the shares that the launch for the pages before left.
  Int suspends;  // It leaves shares, and not results.
  Int query_heads;
  Int causal_rows;
  Int mutual_rows;  // The last so many keep the window, but see every later key.
  Int window;
  Int has_mask;
  Int has_sinks;
  float scale;
  float cap;
  Int shares;
  STRUCT RotationParameters rotation;  // Of the keys that are stored,
  Int rotates_queries;                 // and perhaps of the queries.
};

// ---- Linear attention

CONSTANT(kDeltaColumns, 8);  // Of a matrix, in one work-group.
CONSTANT(kDeltaSlices, 8);   // Threads that share one column.

// Positions count from the start of the conversation, or from any row before the history. An entry
// is a row's channels, decays and betas.
struct DeltaParameters {
  Int key_heads;
  Int value_heads;
  Int key_size;
  Int value_size;
  Int normalise;
  Int taps;
  Int first_row;  // Of the segment, in the tensors,
  Int begin;      // and its position.
  Int end;
  Int settled;      // The rows that the matrices hold before the pass,
  Int new_settled;  // and after it.
  Int history;      // Entries that are kept from before the settled position.
  Int entry_at;     // This op's part of a row of the history.
  Int history_stride;
};

// The members after `taps` are as in DeltaParameters.
struct ShortConvParameters {
  Int channels;
  Int taps;
  Int first_row;
  Int begin;
  Int end;
  Int settled;
  Int new_settled;
  Int history;
  Int entry_at;
  Int history_stride;
};

#ifndef IN_KERNEL
}  // namespace minnow::gpu
#undef CONSTANT
#undef STRUCT
#endif
