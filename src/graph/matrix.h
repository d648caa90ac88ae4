#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace minnow {

/// How the numbers of a constant or a matrix are stored.
enum class Storage : uint8_t { kF32, kF16, kBf16, kI32, kQuantised };

/// Bytes an element; not for kQuantised.
[[nodiscard]] int storage_size(Storage storage);

/// Widens `out.size()` stored floats, which need not be aligned.
void read_floats(Storage storage, const std::byte* data, std::span<float> out);

/// The scales of one group. Its block i has the scale `scale * scale_steps[i]` and the offset
/// `offset * offset_steps[i]`. Both factors were stored as fp16, so the products are exact.
struct GroupScales {
  static constexpr int kMaxBlocks = 16;

  float scale = 0;
  float offset = 0;
  std::array<int8_t, kMaxBlocks> scale_steps{1};
  std::array<int8_t, kMaxBlocks> offset_steps{1};
};

/// A way to store a row as groups of one or more blocks, each with its scales among its indexes.
/// GGUF's types are such. Groups need not be aligned.
struct GroupFormat {
  const char* name;
  int64_t weights;  // In a group; it divides 256.
  int64_t bytes;
  /// Writes a byte for each weight of `count` groups.
  void (*read_indexes)(const std::byte* groups, int64_t count, uint8_t* out);
  GroupScales (*read_scales)(const std::byte* group);
};

/// weight = (level - zero) * scale + offset, with one scale and offset for each `block` consecutive
/// weights of a row.
struct Quantisation {
  int bits = 4;       // Of a stored index, 1 to 8: one stream, most significant bit first.
  int64_t block = 0;  // Divides the row's length.
  int zero = 0;
  std::vector<uint8_t> levels;  // The level of each of the 2^bits indexes; empty if they are equal.
  Bytes scales;                 // For each block: (offset, scale) if `has_offset`, else the scale.
  Storage scale_storage = Storage::kF32;  // Or kF16.
  bool has_offset = false;
  /// If set, the data is a run of these and `scales` is empty. `scale_storage` is then the
  /// narrowest that holds every block's numbers exactly.
  const GroupFormat* groups = nullptr;

  /// Every level is below 2^level_bits().
  [[nodiscard]] int level_bits() const { return levels.empty() ? bits : 8; }
};

/// A weight matrix [rows = outputs, columns = inputs], left as it lies in its file.
struct Matrix {
  std::string name;  // For messages only.
  int64_t rows = 0;
  int64_t columns = 0;
  Storage storage = Storage::kF32;
  Bytes data;
  Quantisation quantisation;  // Only for kQuantised.

  [[nodiscard]] static Matrix from_floats(std::string name, int64_t rows, int64_t columns,
                                          std::vector<float> values);

  [[nodiscard]] bool is_quantised() const { return storage == Storage::kQuantised; }
  [[nodiscard]] int64_t blocks_per_row() const { return columns / quantisation.block; }
  [[nodiscard]] int64_t stored_bytes() const { return data.size() + quantisation.scales.size(); }

  /// Throws kBadModel unless the sizes agree. The readers below rely on it having passed.
  void validate() const;

  /// A quantised row's `columns` levels; its blocks_per_row() scales and offsets.
  void read_levels(int64_t row, std::span<uint8_t> levels) const;
  void read_scales(int64_t row, std::span<float> scales, std::span<float> offsets) const;

  /// A row's first group, if the quantisation has groups.
  [[nodiscard]] const std::byte* groups_of(int64_t row) const;

  /// A row's weights, in any storage. It allocates nothing.
  void read_row(int64_t row, std::span<float> out) const;
  /// The same without making the file's pages resident: for looking up embeddings.
  void fetch_row(int64_t row, std::span<float> out) const;

  /// Lets the file's pages leave memory.
  void release() const;
  /// Differs between matrices that differ. For a file's matrix it reads none of the weights.
  [[nodiscard]] uint64_t identity() const;
};

}  // namespace minnow
