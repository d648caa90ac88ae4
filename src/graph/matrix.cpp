#include "graph/matrix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/checked.h"
#include "base/half.h"
#include "base/hash.h"

namespace minnow {
namespace {

// Weights handled at a time, so that a row needs no heap memory.
constexpr int64_t kPiece = 2048;

void to_levels(const Quantisation& how, int64_t count, uint8_t* indexes) {
  if (how.levels.empty()) return;
  for (int64_t i = 0; i < count; ++i) indexes[i] = how.levels[indexes[i]];
}

// `count` levels from a stream whose first index starts `first_bit` bits in.
void unpack(const Quantisation& how, const std::byte* stream, int64_t first_bit, int64_t count,
            uint8_t* out) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(stream) + first_bit / 8;
  const int skipped = static_cast<int>(first_bit % 8);
  if (how.bits == 8) {
    std::memcpy(out, bytes, count);
  } else if (how.bits == 4 && skipped == 0 && count % 2 == 0) {
    for (int64_t i = 0; i < count / 2; ++i) {
      const uint8_t pair = bytes[i];
      out[2 * i] = pair >> 4;
      out[2 * i + 1] = pair & 15;
    }
  } else {
    uint32_t window = 0;
    int held = -skipped;
    for (int64_t i = 0; i < count; ++i) {
      for (; held < how.bits; held += 8) window = window << 8 | *bytes++;
      held -= how.bits;
      out[i] = (window >> held) & ((1U << how.bits) - 1);
    }
  }
  to_levels(how, count, out);
}

int64_t bytes_per_block(const Quantisation& how) {
  return storage_size(how.scale_storage) * (how.has_offset ? 2 : 1);
}

// The offset, then the scale.
std::array<float, 2> read_block(const Quantisation& how, const std::byte* stored) {
  std::array<float, 2> pair{};
  read_floats(how.scale_storage, stored, std::span(pair).subspan(how.has_offset ? 0 : 1));
  return pair;
}

// Calls `take(block, scale, offset)` for each block of the `count` weights that start at `groups`.
template <typename Take>
void for_each_block(const Quantisation& how, const std::byte* groups, int64_t count,
                    const Take& take) {
  const int64_t blocks = how.groups->weights / how.block;
  for (int64_t first = 0; first < count / how.block; first += blocks, groups += how.groups->bytes) {
    const GroupScales read = how.groups->read_scales(groups);
    for (int64_t i = 0; i < blocks; ++i) {
      take(first + i, read.scale * static_cast<float>(read.scale_steps[i]),
           read.offset * static_cast<float>(read.offset_steps[i]));
    }
  }
}

// At most kPiece weights.
void decode_groups(const Quantisation& how, const std::byte* groups, std::span<float> out) {
  std::array<uint8_t, kPiece> levels;
  const int64_t count = std::ssize(out);
  how.groups->read_indexes(groups, count / how.groups->weights, levels.data());
  to_levels(how, count, levels.data());
  for_each_block(how, groups, count, [&](int64_t block, float scale, float offset) {
    for (int64_t i = block * how.block; i < (block + 1) * how.block; ++i) {
      out[i] = static_cast<float>(levels[i] - how.zero) * scale + offset;
    }
  });
}

// `view(bytes, offset, size)` returns a pointer to that part, good until it is called again.
template <typename View>
void decode_row(const Matrix& matrix, int64_t row, std::span<float> out, const View& view) {
  MINNOW_ASSERT(row >= 0 && row < matrix.rows && std::ssize(out) == matrix.columns);
  const Quantisation& how = matrix.quantisation;
  // Even blocks of one weight have scales that fit the view's buffer.
  for (int64_t start = 0; start < matrix.columns; start += kPiece) {
    const int64_t count = std::min(kPiece, matrix.columns - start);
    const int64_t first = row * matrix.columns + start;
    if (!matrix.is_quantised()) {
      const int size = storage_size(matrix.storage);
      read_floats(matrix.storage, view(matrix.data, first * size, count * size),
                  out.subspan(start, count));
      continue;
    }
    if (const GroupFormat* format = how.groups) {
      decode_groups(how,
                    view(matrix.data, first / format->weights * format->bytes,
                         count / format->weights * format->bytes),
                    out.subspan(start, count));
      continue;
    }
    std::array<uint8_t, kPiece> levels;
    const int64_t bit = first * how.bits;
    unpack(how, view(matrix.data, bit / 8, ceil_div(bit % 8 + count * how.bits, 8)), bit % 8, count,
           levels.data());
    const int64_t first_block = first / how.block;
    const int64_t blocks = ceil_div(first + count, how.block) - first_block;
    const int64_t stride = bytes_per_block(how);
    const std::byte* stored = view(how.scales, first_block * stride, blocks * stride);
    for (int64_t block = 0, i = 0; block < blocks; ++block) {
      const auto [offset, scale] = read_block(how, stored + block * stride);
      const int64_t end = std::min(count, (first_block + block + 1) * how.block - first);
      for (; i < end; ++i) {
        out[start + i] = static_cast<float>(levels[i] - how.zero) * scale + offset;
      }
    }
  }
}

}  // namespace

int storage_size(Storage storage) {
  MINNOW_ASSERT(storage != Storage::kQuantised);
  return storage == Storage::kF16 || storage == Storage::kBf16 ? 2 : 4;
}

void read_floats(Storage storage, const std::byte* data, std::span<float> out) {
  const auto convert = [&]<typename Stored>(Stored stored, const auto& widen) {
    for (size_t i = 0; i < out.size(); ++i) {
      std::memcpy(&stored, data + i * sizeof(Stored), sizeof(Stored));
      out[i] = widen(stored);
    }
  };
  switch (storage) {
    case Storage::kF16: return convert(uint16_t{}, [](uint16_t x) { return half_to_float(x); });
    case Storage::kBf16: return convert(uint16_t{}, [](uint16_t x) { return bfloat_to_float(x); });
    case Storage::kI32: return convert(int32_t{}, [](int32_t x) { return static_cast<float>(x); });
    default:
      MINNOW_ASSERT(storage == Storage::kF32);
      if (!out.empty()) std::memcpy(out.data(), data, out.size_bytes());
  }
}

Matrix Matrix::from_floats(std::string name, int64_t rows, int64_t columns,
                           std::vector<float> values) {
  return {std::move(name), rows, columns, Storage::kF32, Bytes(std::move(values))};
}

void Matrix::validate() const {
  const auto fault = [&](const std::string& reason) {
    return Error(ErrorCode::kBadModel, "the {} x {} matrix '{}' {}", rows, columns, name, reason);
  };
  if (rows < 1 || columns < 1 || storage == Storage::kI32) throw fault("is not a matrix of floats");
  const int64_t count = checked_mul(rows, columns);
  const Quantisation& how = quantisation;
  if (is_quantised()) {
    if (how.bits < 1 || how.bits > 8) throw fault(fmt::format("has {} bits a weight", how.bits));
    if (!how.levels.empty() && how.levels.size() != 1U << how.bits) {
      throw fault(fmt::format("has {} levels for {} bits", how.levels.size(), how.bits));
    }
    if (how.block < 1 || columns % how.block != 0) {
      throw fault(fmt::format("cannot be cut into blocks of {}", how.block));
    }
    if (const GroupFormat* format = how.groups) {
      if (columns % format->weights != 0 ||
          data.size() != checked_mul(count / format->weights, format->bytes)) {
        throw fault(fmt::format("is not made of whole groups of {}", format->name));
      }
      return;
    }
    const int64_t needed = checked_mul(count / how.block, bytes_per_block(how));
    if (how.scales.size() != needed) {
      throw fault(fmt::format("needs {} bytes of scales but has {}", needed, how.scales.size()));
    }
  }
  const int bits = is_quantised() ? how.bits : 8 * storage_size(storage);
  const int64_t needed = checked_add(checked_mul(count, bits), 7) / 8;
  if (data.size() < needed) {
    throw fault(fmt::format("needs {} bytes but has {}", needed, data.size()));
  }
}

void Matrix::read_levels(int64_t row, std::span<uint8_t> levels) const {
  MINNOW_ASSERT(row >= 0 && row < rows && std::ssize(levels) == columns);
  if (const GroupFormat* format = quantisation.groups) {
    format->read_indexes(groups_of(row), columns / format->weights, levels.data());
    return to_levels(quantisation, columns, levels.data());
  }
  unpack(quantisation, data.data(), row * columns * quantisation.bits, columns, levels.data());
}

void Matrix::read_scales(int64_t row, std::span<float> scales, std::span<float> offsets) const {
  const int64_t blocks = blocks_per_row();
  MINNOW_ASSERT(row >= 0 && row < rows);
  MINNOW_ASSERT(std::ssize(scales) == blocks && std::ssize(offsets) == blocks);
  if (quantisation.groups != nullptr) {
    return for_each_block(quantisation, groups_of(row), columns,
                          [&](int64_t block, float scale, float offset) {
                            scales[block] = scale;
                            offsets[block] = offset;
                          });
  }
  const int64_t stride = bytes_per_block(quantisation);
  const std::byte* stored = quantisation.scales.data() + row * blocks * stride;
  for (int64_t block = 0; block < blocks; ++block) {
    const auto [offset, scale] = read_block(quantisation, stored + block * stride);
    offsets[block] = offset;
    scales[block] = scale;
  }
}

const std::byte* Matrix::groups_of(int64_t row) const {
  return data.data() + row * (columns / quantisation.groups->weights) * quantisation.groups->bytes;
}

void Matrix::read_row(int64_t row, std::span<float> out) const {
  decode_row(*this, row, out,
             [](const Bytes& bytes, int64_t offset, int64_t) { return bytes.data() + offset; });
}

void Matrix::fetch_row(int64_t row, std::span<float> out) const {
  std::array<std::byte, kPiece * 2 * sizeof(float)> buffer;
  decode_row(*this, row, out, [&](const Bytes& bytes, int64_t offset, int64_t size) {
    bytes.read(offset, std::span(buffer).first(size));
    return buffer.data();
  });
}

void Matrix::release() const {
  data.release();
  quantisation.scales.release();
}

uint64_t Matrix::identity() const {
  const Quantisation& how = quantisation;
  const std::array<int64_t, 8> facts{
      rows,      columns,  static_cast<int64_t>(storage),           how.bits,
      how.block, how.zero, static_cast<int64_t>(how.scale_storage), how.has_offset ? 1 : 0};
  const uint64_t seed = hash_number(
      data.identity(), how.groups != nullptr ? hash_text(how.groups->name) : how.scales.identity());
  return hash_bytes(std::as_bytes(std::span(facts)),
                    hash_bytes(std::as_bytes(std::span(how.levels)), seed));
}

}  // namespace minnow
