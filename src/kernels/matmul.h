#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/cpu_features.h"

// Products of activations [rows, depth] with packed weights. docs/kernels.md draws the layouts.

namespace minnow::kernels {

/// A panel holds the weights of this many outputs, one in each vector lane.
constexpr int kPanelColumns = 16;
/// A strip is the panels that one call walks side by side. Eight streams are what it takes to draw
/// an Intel core's whole memory bandwidth.
constexpr int kStripPanels = 8;
constexpr int kStripColumns = kStripPanels * kPanelColumns;
/// A line is four bytes of levels for each column of a panel.
constexpr int kLineBytes = 4 * kPanelColumns;
/// Quantised activations come in cells: the bytes of 16 inputs, or the header of a group.
constexpr int kCellBytes = 16;

/// Activations that are rounded to 16 bits have one scale for a piece of this many inputs.
constexpr int kShortPiece = 256;
constexpr int kShortPieceBytes = kCellBytes + 2 * kShortPiece;
/// Their depth must be a multiple of this.
constexpr int kShortRun = 32;
/// Their rows are interleaved, so cut them only at multiples of this.
constexpr int kShortRowGrain = 12;
/// A matrix that is rounded to 16 bits ahead of time comes in blocks of this many columns.
constexpr int kShortBlockColumns = 64;

/// Winograd's convolution turns a square of this many inputs a side into one of this many outputs.
constexpr int kWinogradInputs = 6;
constexpr int kWinogradOutputs = 4;

enum class PanelCode : uint8_t {
  kNibbles,  // A line has 8 consecutive levels of each column, high nibble first.
  kBytes,    // A line has 4.
  /// Three lines have 16 levels of each column. The low 6 bits of their bytes are the first 12, and
  /// the top 2 make the last 4, lowest bits first. Blocks are of 16, or of 32 with levels below 32.
  kSixBits,
  kF16,  // Floats are stored [depth][16].
  kBf16,
  kF32,
};

/// How the header of a block holds the scales and offsets of its 16 columns.
enum class HeaderCode : uint8_t {
  kF32,  // [16 scales][16 offsets, if any].
  kF16,
  /// A signed 16-bit word for each column. The panel starts with a *lead* of one fp32 `ratio` for
  /// each column, whose low 16 bits, read as a bf16, are also the column's `unit`.
  ///   scale = (word & 255) * unit        offset = word * ratio * scale
  kWords,
  /// A word of two signed bytes for each column. Each kFactorRun inputs start with a lead of fp32
  /// units, [16 for scales][16 for offsets, if any].
  ///   scale = low byte * its unit        offset = high byte * its unit
  kFactors,
};

/// The inputs that share a lead with HeaderCode::kFactors.
constexpr int kFactorRun = 256;

/// The size of one fp32 number for each column of a lead.
constexpr int kLeadBytes = 4 * kPanelColumns;

/// A quantised panel is one or more *runs*. A run is any lead and then blocks, each
/// [header][lines]; the last line of a block is padded. weight = (level - zero) * scale + offset.
struct PanelFormat {
  PanelCode code = PanelCode::kF32;
  int64_t depth = 0;
  int64_t panel_bytes = 0;

  int64_t block = 0;  // Inputs; it divides `depth`.
  int64_t block_bytes = 0;
  int64_t run_blocks = 0;
  int64_t run_bytes = 0;
  int lead_bytes = 0;
  int header_bytes = 0;
  int zero = 0;
  HeaderCode header = HeaderCode::kF32;
  bool has_offset = false;
  /// Only for kBytes: the activations come from quantise_bounded(). It changes no byte of a panel.
  bool bounded_pairs = false;
};

/// From 1 to kStripPanels panels that follow one another in memory.
struct Strip {
  const PanelFormat* format = nullptr;
  const std::byte* data = nullptr;
  int panels = 0;
};

/// All products overwrite `sums` [rows][kStripColumns], which is aligned to a cache line. Each sum
/// is taken in ascending order of depth, so it depends on neither `rows` nor the row's place.
struct MatmulKernels {
  Isa isa;
  /// Quantised rows are interleaved in tiles of this many, so cut them only at its multiples.
  int tile_rows;

  /// Rounds `x` [rows, depth] to int8 with a scale for each `group` inputs, in the order that
  /// panels of `code` need. `group` is a multiple of 16 and divides the weights' block. A row takes
  /// quantised_row_bytes(). A non-finite input makes all the sums of its row non-finite.
  void (*quantise)(const float* x, int64_t rows, int64_t depth, int group, PanelCode code,
                   std::byte* out);
  /// The same. But where that makes the product faster, as on AVX2, the scale is up to twice as
  /// coarse, so that each pair of neighbours adds up to no more than a byte holds.
  decltype(quantise) quantise_bounded;

  /// Quantised activations times quantised weights.
  void (*multiply_int8)(const Strip& strip, const std::byte* x, int64_t rows, int group,
                        float* sums);

  /// Floats, with rows `stride` apart, times weights of any code.
  void (*multiply_floats)(const Strip& strip, const float* x, int64_t rows, int64_t stride,
                          float* sums);

  /// Rounds `x` [rows, depth], with rows `stride` apart, to 16 bits. A row takes short_row_bytes().
  /// An input that is not finite or is above 1e18 may make all the sums of its row non-finite.
  void (*round_to_shorts)(const float* x, int64_t rows, int64_t depth, int64_t stride,
                          std::byte* out);
  /// Those activations times weights of any code, which it rounds to 16 bits too. That costs as
  /// much as a dozen rows. This and the other functions of shorts are null where fp32 is as fast.
  void (*multiply_shorts)(const Strip& strip, const std::byte* x, int64_t rows, float* sums);
  /// Rounds `block` [depth][kShortBlockColumns] once for many products, into short_block_bytes().
  /// The depth is at most kShortPiece, and both pointers are aligned to a cache line.
  void (*round_short_block)(const float* block, int64_t depth, std::byte* out);
  /// Overwrites `out`, whose rows are `stride` apart, with rounded activations times such a block.
  /// Meanwhile it brings the block after it into the cache.
  void (*multiply_short_block)(const std::byte* block, int64_t depth, const std::byte* x,
                               int64_t rows, float* out, int64_t stride);

  /// sums[i] += a[i] * b[i], for depthwise convolutions.
  void (*add_products)(const float* a, const float* b, float* sums, int64_t count);

  /// Winograd's transforms, to and from 36 planes that are `stride` floats apart. `pixels` point to
  /// the channels of a square, row by row. Planes are read and written in whole runs of 16
  /// channels. A filter's `panel` is fp32 [channels][3][3][16], and each plane gets a panel of that
  /// depth.
  void (*winograd_filter)(const float* panel, int64_t channels, float* planes, int64_t stride);
  void (*winograd_input)(const float* const* pixels, int64_t channels, float* planes,
                         int64_t stride);
  void (*winograd_output)(const float* planes, int64_t stride, const float* bias, int64_t channels,
                          float* const* pixels);
};

[[nodiscard]] std::span<const MatmulKernels* const> matmul_table();

/// Fills in the sizes in bytes of a quantised format, from its other members.
[[nodiscard]] PanelFormat with_sizes(PanelFormat format);

/// How many inputs share a scale, at most 64; 0 if only multiply_floats can take `format`.
[[nodiscard]] int activation_group(const PanelFormat& format);

[[nodiscard]] int64_t quantised_row_bytes(int64_t depth, int group);
[[nodiscard]] int64_t short_row_bytes(int64_t depth);
[[nodiscard]] int64_t short_block_bytes(int64_t depth);

/// Whether `kernels` multiply many rows by weights of `format` fastest with multiply_shorts.
[[nodiscard]] bool suits_shorts(const MatmulKernels& kernels, const PanelFormat& format);

}  // namespace minnow::kernels
