#include "backends/cpu/linear/panels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "backends/cpu/linear/narrow_headers.h"
#include "base/checked.h"
#include "base/half.h"
#include "base/mapped_file.h"
#include "base/memory.h"

namespace minnow::cpu {
namespace {

using kernels::HeaderCode;
using kernels::kPanelColumns;
using kernels::PanelCode;
using kernels::PanelFormat;

// Where each column of a panel is read from.
using Sources = std::array<const std::byte*, kPanelColumns>;

using Words = uint16_t __attribute__((vector_size(16)));
using Doublewords = uint32_t __attribute__((vector_size(16)));

// Alternate elements of `a` and `b`, from element kFirst on.
template <int kFirst, typename Vector, int... kLane>
Vector interleave(Vector a, Vector b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kFirst + kLane / 2 + kLane % 2 * sizeof...(kLane))...);
}

// Reads a vector at `offset` from each of as many sources as it has elements, and writes the square
// transposed, as rows of kPanelColumns elements.
template <typename Vector>
void transpose_square(const std::byte* const* sources, int64_t offset, std::byte* out) {
  constexpr int kUnit = sizeof(Vector{}[0]);
  constexpr int kSide = sizeof(Vector) / kUnit;
  constexpr auto kLanes = std::make_integer_sequence<int, kSide>{};
  Vector rows[kSide];
#pragma GCC unroll 8
  for (int i = 0; i < kSide; ++i) std::memcpy(&rows[i], sources[i] + offset, sizeof(Vector));
#pragma GCC unroll 3
  for (int round = 1; round < kSide; round *= 2) {
    Vector mixed[kSide];
#pragma GCC unroll 4
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = interleave<0>(rows[i], rows[i + kSide / 2], kLanes);
      mixed[2 * i + 1] = interleave<kSide / 2>(rows[i], rows[i + kSide / 2], kLanes);
    }
#pragma GCC unroll 8
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 8
  for (int i = 0; i < kSide; ++i) {
    std::memcpy(out + i * kPanelColumns * kUnit, &rows[i], sizeof(Vector));
  }
}

// Turns `bytes` of each source, from `offset`, into [elements][kPanelColumns].
template <typename Vector>
void transpose(const Sources& sources, int64_t offset, int64_t bytes, std::byte* out) {
  constexpr int kUnit = sizeof(Vector{}[0]);
  constexpr int kVectorBytes = sizeof(Vector);
  int64_t at = 0;
  for (; at + kVectorBytes <= bytes; at += kVectorBytes) {
    for (int column = 0; column < kPanelColumns; column += kVectorBytes / kUnit) {
      transpose_square<Vector>(&sources[column], offset + at,
                               out + at * kPanelColumns + column * kUnit);
    }
  }
  for (; at < bytes; at += kUnit) {
    for (int column = 0; column < kPanelColumns; ++column) {
      std::memcpy(out + at * kPanelColumns + column * kUnit, sources[column] + offset + at, kUnit);
    }
  }
}

// The last panel repeats the last row in its spare columns.
int64_t source_row(const Matrix& matrix, int64_t panel, int column) {
  return std::min(panel * kPanelColumns + column, matrix.rows - 1);
}

Sources rows_of(const Matrix& matrix, const Bytes& bytes, int64_t row_bytes, int64_t panel) {
  Sources sources;
  for (int column = 0; column < kPanelColumns; ++column) {
    sources[column] = bytes.data() + source_row(matrix, panel, column) * row_bytes;
  }
  return sources;
}

bool fits_nibbles(const Quantisation& how) {
  return how.levels.empty() ? how.bits <= 4 : std::ranges::max(how.levels) < 16;
}

// The bytes of one column's levels in one block of a panel.
int64_t level_bytes(const PanelFormat& format) {
  return (format.block_bytes - format.header_bytes) / kPanelColumns;
}

// Whether the source's bytes are already those of the lines.
bool is_stored_as_packed(const Matrix& matrix) {
  const Quantisation& how = matrix.quantisation;
  return how.groups == nullptr && how.levels.empty() && (how.bits == 4 || how.bits == 8) &&
         how.block * how.bits % 32 == 0;
}

// Rewrites a panel's rows as nibbles or bytes, with each block padded to whole lines.
Sources widen_rows(const Matrix& matrix, const PanelFormat& format, int64_t panel,
                   std::byte* scratch) {
  const int64_t block_bytes = level_bytes(format);
  const int64_t blocks = matrix.blocks_per_row();
  auto* levels = reinterpret_cast<uint8_t*>(scratch);
  auto* out = levels + matrix.columns;
  std::fill_n(out, kPanelColumns * blocks * block_bytes, 0);
  Sources sources;
  for (int column = 0; column < kPanelColumns; ++column) {
    sources[column] = reinterpret_cast<const std::byte*>(out);
    matrix.read_levels(source_row(matrix, panel, column), std::span(levels, matrix.columns));
    for (int64_t block = 0; block < blocks; ++block, out += block_bytes) {
      const uint8_t* in = levels + block * format.block;
      if (format.code == PanelCode::kBytes) {
        std::copy_n(in, format.block, out);
        continue;
      }
      for (int64_t i = 0; i < format.block / 2; ++i) out[i] = in[2 * i] << 4 | in[2 * i + 1];
      if (format.block % 2 != 0) out[format.block / 2] = in[format.block - 1] << 4;
    }
  }
  return sources;
}

// `Vector` says whether the `bytes` at `numbers` are halves or floats.
template <typename Vector>
bool are_finite(const std::byte* numbers, int64_t bytes) {
  using Bits = std::decay_t<decltype(Vector{}[0])>;
  constexpr Bits kExponent = sizeof(Bits) == 2 ? 0x7C00U : 0x7F800000U;
  Vector faults{};
  for (int64_t at = 0; at < bytes; at += sizeof(Vector)) {
    Vector bits;
    std::memcpy(&bits, numbers + at, sizeof bits);
    faults |= Vector((bits & kExponent) == kExponent);
  }
  return std::bit_cast<std::array<uint64_t, 2>>(faults) == std::array<uint64_t, 2>{};
}

// Writes the header of each block of a panel; returns false if a number is not finite.
template <typename Vector>
bool pack_headers(const Sources& scales, const PanelFormat& format, std::byte* out) {
  constexpr int64_t kRunBytes = kPanelColumns * sizeof(Vector{}[0]);
  constexpr int64_t kPieceBytes = 64;  // Of each source.
  const int64_t row_bytes = format.depth / format.block * format.header_bytes / kPanelColumns;
  std::array<std::byte, kPanelColumns * kPieceBytes> turned;
  for (int64_t at = 0; at < row_bytes; at += kPieceBytes) {
    const int64_t bytes = std::min(kPieceBytes, row_bytes - at) * kPanelColumns;
    transpose<Vector>(scales, at, bytes / kPanelColumns, turned.data());
    if (!are_finite<Vector>(turned.data(), bytes)) return false;
    for (int64_t header = 0; header < bytes; header += format.header_bytes) {
      // The source has the offset before the scale.
      std::memcpy(out, &turned[header + format.header_bytes - kRunBytes], kRunBytes);
      if (format.has_offset) std::memcpy(out + kRunBytes, &turned[header], kRunBytes);
      out += format.block_bytes;
    }
  }
  return true;
}

// The same for a matrix whose scales lie in its groups.
bool pack_group_headers(const Matrix& matrix, const PanelFormat& format, int64_t panel,
                        std::byte* out) {
  std::vector<float> scales(matrix.blocks_per_row());
  std::vector<float> offsets(scales.size());
  bool all_finite = true;
  const auto put = [&](float value, int64_t block, int place) {
    all_finite = all_finite && std::isfinite(value);
    std::byte* header = out + block * format.block_bytes;
    if (format.header == HeaderCode::kF16) {
      const uint16_t half = float_to_half(value);
      std::memcpy(header + place * sizeof half, &half, sizeof half);
    } else {
      std::memcpy(header + place * sizeof value, &value, sizeof value);
    }
  };
  for (int column = 0; column < kPanelColumns; ++column) {
    matrix.read_scales(source_row(matrix, panel, column), scales, offsets);
    for (int64_t block = 0; block < std::ssize(scales); ++block) {
      put(scales[block], block, column);
      if (format.has_offset) put(offsets[block], block, kPanelColumns + column);
    }
  }
  return all_finite;
}

void pack_stored_headers(const Matrix& matrix, const PanelFormat& format, int64_t panel,
                         std::byte* out) {
  const bool has_groups = matrix.quantisation.groups != nullptr;
  const Bytes& scales = has_groups ? matrix.data : matrix.quantisation.scales;
  const auto headers =
      format.header == HeaderCode::kF16 ? pack_headers<Words> : pack_headers<Doublewords>;
  if (!(has_groups
            ? pack_group_headers(matrix, format, panel, out)
            : headers(rows_of(matrix, scales, scales.size() / matrix.rows, panel), format, out))) {
    const Error error(ErrorCode::kBadModel,
                      "the matrix '{}' has a scale or offset that is not finite; it is damaged",
                      matrix.name);
    throw scales.file() != nullptr ? error.within(scales.file()->path().string()) : error;
  }
}

void pack_levels(const Matrix& matrix, const PanelFormat& format, int64_t panel, std::byte* scratch,
                 std::byte* out) {
  out += format.lead_bytes;
  const int64_t blocks = matrix.blocks_per_row();
  const int64_t block_bytes = level_bytes(format);
  const Sources levels = is_stored_as_packed(matrix)
                             ? rows_of(matrix, matrix.data, blocks * block_bytes, panel)
                             : widen_rows(matrix, format, panel, scratch);
  for (int64_t block = 0; block < blocks; ++block, out += format.block_bytes) {
    transpose<Doublewords>(levels, block * block_bytes, block_bytes, out + format.header_bytes);
  }
}

void pack_floats(const Matrix& matrix, int64_t panel, std::byte* out) {
  const int64_t row_bytes = matrix.columns * storage_size(matrix.storage);
  const auto turn = matrix.storage == Storage::kF32 ? transpose<Doublewords> : transpose<Words>;
  turn(rows_of(matrix, matrix.data, row_bytes, panel), 0, row_bytes, out);
}

// Gives a hint about the source's bytes of panels [first, end), if they lie in a file.
void advise_source(const Matrix& matrix, int64_t first, int64_t end,
                   void (MappedFile::*hint)(std::span<const std::byte>) const) {
  const int64_t first_row = std::min(first * kPanelColumns, matrix.rows);
  const int64_t rows = std::min(end * kPanelColumns, matrix.rows) - first_row;
  for (const Bytes* bytes : {&matrix.data, &matrix.quantisation.scales}) {
    if (bytes->file() == nullptr) continue;
    const int64_t row_bytes = bytes->size() / matrix.rows;
    (bytes->file()->*hint)(bytes->span().subspan(first_row * row_bytes, rows * row_bytes));
  }
}

}  // namespace

PanelFormat float_panel_format(Storage storage, int64_t depth) {
  const PanelCode code = storage == Storage::kF16    ? PanelCode::kF16
                         : storage == Storage::kBf16 ? PanelCode::kBf16
                                                     : PanelCode::kF32;
  return {code, depth, depth * kPanelColumns * storage_size(storage)};
}

PanelFormat panel_format(const Matrix& matrix, Narrowing narrowing) {
  if (!matrix.is_quantised()) return float_panel_format(matrix.storage, matrix.columns);
  const Quantisation& how = matrix.quantisation;
  PanelFormat format{
      .code = fits_nibbles(how) ? PanelCode::kNibbles : PanelCode::kBytes,
      .depth = matrix.columns,
      .block = how.block,
      .zero = how.zero,
      .header = how.scale_storage == Storage::kF16 ? HeaderCode::kF16 : HeaderCode::kF32,
      .has_offset = how.has_offset};
  if (narrowing != Narrowing::kNone) {
    format.zero = middle_level(how);
    format.header = narrowing == Narrowing::kWords ? HeaderCode::kWords : HeaderCode::kF16;
    format.has_offset = true;
  }
  return kernels::with_sizes(format);
}

int64_t panel_count(int64_t columns) { return ceil_div(columns, kPanelColumns); }

int64_t packed_bytes(const Matrix& matrix, Narrowing narrowing) {
  return panel_count(matrix.rows) * panel_format(matrix, narrowing).panel_bytes;
}

int64_t pack_scratch_bytes(const Matrix& matrix) {
  if (!matrix.is_quantised() || is_stored_as_packed(matrix)) return 0;
  return round_up(matrix.columns + panel_format(matrix).panel_bytes, kCacheLine);
}

void pack_panels(const Matrix& matrix, int64_t first, int64_t count, std::byte* scratch,
                 std::byte* out, Narrowing narrowing) {
  const PanelFormat format = panel_format(matrix, narrowing);
  std::optional<HeaderNarrower> narrower;
  if (narrowing != Narrowing::kNone) narrower.emplace(matrix, format);
  for (int64_t panel = first; panel < first + count; ++panel, out += format.panel_bytes) {
    if (!matrix.is_quantised()) {
      pack_floats(matrix, panel, out);
      continue;
    }
    if (narrower) {
      for (int column = 0; column < kPanelColumns; ++column) {
        narrower->write(source_row(matrix, panel, column), column, out);
      }
    } else {
      pack_stored_headers(matrix, format, panel, out);
    }
    pack_levels(matrix, format, panel, scratch, out);
  }
}

const float* widen_panel(const Matrix& matrix, int64_t first, int64_t count, std::byte* scratch) {
  const int64_t row_bytes = matrix.columns * storage_size(Storage::kF32);
  Sources sources;
  for (int column = 0; column < kPanelColumns; ++column) {
    if (column >= count) {
      sources[column] = sources[column - 1];
    } else if (matrix.storage == Storage::kF32) {
      sources[column] = matrix.data.data() + (first + column) * row_bytes;
    } else {
      std::byte* row = scratch + (kPanelColumns + column) * row_bytes;
      matrix.read_row(first + column, std::span(reinterpret_cast<float*>(row), matrix.columns));
      sources[column] = row;
    }
  }
  transpose<Doublewords>(sources, 0, row_bytes, scratch);
  return reinterpret_cast<const float*>(scratch);
}

int64_t widen_panel_bytes(const Matrix& matrix) {
  return 2 * float_panel_format(Storage::kF32, matrix.columns).panel_bytes;
}

void prefetch_panels(const Matrix& matrix, int64_t first, int64_t count) {
  advise_source(matrix, first, first + count, &MappedFile::prefetch);
}

void release_panels(const Matrix& matrix, int64_t first, int64_t count) {
  // Touching a page maps its neighbours too, so the rows before are released once more.
  advise_source(matrix, std::max<int64_t>(first - count, 0), first + count, &MappedFile::release);
}

}  // namespace minnow::cpu
