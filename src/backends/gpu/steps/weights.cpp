#include "backends/gpu/steps/weights.h"

#include <algorithm>

#include "base/half.h"
#include "base/hash.h"

namespace minnow::gpu {
namespace {

// It is part of each key, so that files of an earlier layout are not used.
constexpr std::string_view kLayout = "GPU panels 1";
constexpr int64_t kUnitBytes = 16;
constexpr int64_t kWordBytes = 4;
// Also bounds the host memory that an upload takes.
constexpr int64_t kLargestChunk = 128 << 20;
constexpr int64_t kColumnsPerTask = 64;

// Writes a row's weights to `out` in the packing's format. `room` has a float for each.
void read_units(const Matrix& matrix, int64_t row, int format, std::span<float> room,
                std::byte* out) {
  const int64_t count = matrix.columns;
  auto* bytes = reinterpret_cast<uint8_t*>(out);
  if (format == kWeightsF32) {
    matrix.read_row(row, room);
    std::memcpy(out, room.data(), room.size_bytes());
  } else if (!matrix.is_quantised()) {
    std::memcpy(out, matrix.data.data() + 2 * row * count, 2 * count);
  } else if (format == kWeights8) {
    matrix.read_levels(row, std::span(bytes, count));
  } else if (matrix.quantisation.bits == 4 && count % 2 == 0 &&
             matrix.quantisation.groups == nullptr) {
    std::memcpy(out, matrix.data.data() + row * count / 2, count / 2);
  } else {
    const std::span levels(reinterpret_cast<uint8_t*>(room.data()), count);
    matrix.read_levels(row, levels);
    for (int64_t i = 0; i < count; i += 2) {
      bytes[i / 2] = levels[i] << 4 | (i + 1 < count ? levels[i + 1] : 0);
    }
  }
}

// Turns [channel][tap] into [tap][channel].
template <typename Element>
void put_taps_first(std::span<std::byte> row, int64_t depth, int64_t taps, std::span<float> room) {
  const auto* from =
      static_cast<const std::byte*>(std::memcpy(room.data(), row.data(), depth * sizeof(Element)));
  std::byte* to = row.data();
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (int64_t at = tap; at < depth; at += taps, to += sizeof(Element)) {
      std::memcpy(to, from + at * sizeof(Element), sizeof(Element));
    }
  }
}

// As in_panels() of kernels/common/weights.kernel.
int64_t in_panels(int64_t entry, int64_t entries, int64_t column) {
  return (column / kPanelColumns * entries + entry) * kPanelColumns + column % kPanelColumns;
}

std::byte* put_scale(float value, bool as_half, std::byte* out) {
  if (!as_half)
    return static_cast<std::byte*>(std::memcpy(out, &value, sizeof value)) + sizeof value;
  const uint16_t half = float_to_half(value);
  return static_cast<std::byte*>(std::memcpy(out, &half, sizeof half)) + sizeof half;
}

}  // namespace

Packing::Packing(const Matrix& matrix) {
  if (matrix.storage == Storage::kF16) format = kWeightsF16;
  if (matrix.storage == Storage::kBf16) format = kWeightsBf16;
  if (!matrix.is_quantised()) return;
  const Quantisation& how = matrix.quantisation;
  const auto fills = [&](int64_t unit) {
    return how.block % unit == 0 || how.block == matrix.columns;
  };
  if (!fills(16)) return;
  format = how.level_bits() <= 4 && fills(32) ? kWeights4 : kWeights8;
  block = how.block;
  zero = how.zero;
  half_scales = how.scale_storage == Storage::kF16;
  has_offset = how.has_offset;
}

int64_t Packing::unit_weights() const {
  return format == kWeights4 ? 32 : format == kWeights8 ? 16 : format == kWeightsF32 ? 4 : 8;
}

Weights::Weights(std::vector<const Projection*> parts, Order order, const Device& device)
    : parts_(std::move(parts)),
      order_(order),
      packing_(*parts_[0]->weight),
      depth_(parts_[0]->weight->columns) {
  int64_t columns = 0;
  for (const Projection* part : parts_) {
    MINNOW_ASSERT(Packing(*part->weight) == packing_);
    part_ends_.push_back(columns += part->weight->rows);
    has_bias_ = has_bias_ || !part->bias.empty();
  }
  units_ = ceil_div(depth_, packing_.unit_weights());
  blocks_ = packing_.block == 0 ? 0 : depth_ / packing_.block;

  const int64_t limit = std::min(device.max_buffer_bytes(), kLargestChunk);
  const int64_t most_columns =
      order.together * std::max<int64_t>(limit / plan_chunk(0, order.together).bytes, 1);
  for (int64_t first = 0; first < columns; first += most_columns) {
    chunks_.push_back(plan_chunk(first, std::min(most_columns, columns - first)));
  }
}

void Weights::make_keys() {
  uint64_t key = hash_number(order_.taps, hash_text(kLayout, order_.gated ? 1 : 0));
  for (const Projection* part : parts_) {
    key = hash_bytes(std::as_bytes(std::span(part->bias)),
                     hash_number(part->weight->identity(), key));
  }
  for (Chunk& chunk : chunks_) {
    const ProductParameters& where = chunk.parameters;
    chunk.key = hash_number(where.first_column.value, hash_number(where.columns.value, key));
  }
}

int64_t Weights::bytes() const {
  int64_t bytes = 0;
  for (const Chunk& chunk : chunks_) bytes += chunk.bytes;
  return bytes;
}

Weights::Chunk Weights::plan_chunk(int64_t first_column, int64_t columns) const {
  const int64_t padded = round_up(columns, kPanelColumns);
  const int64_t scales_at = units_ * padded * kUnitBytes / kWordBytes;
  const int64_t bias_at = scales_at + blocks_ * padded * packing_.block_bytes() / kWordBytes;
  return {{.depth = depth_,
           .first_column = first_column,
           .columns = columns,
           .block_units = ceil_div(packing_.block, packing_.unit_weights()),
           .zero = packing_.zero,
           .scales_at = scales_at,
           .half_scales = packing_.half_scales,
           .has_offset = packing_.has_offset,
           .bias_at = has_bias_ ? bias_at : -1},
          (bias_at + (has_bias_ ? columns : 0)) * kWordBytes};
}

std::pair<const Projection*, int64_t> Weights::source_of(int64_t column) const {
  if (order_.gated) return {parts_[column % 2], column / 2};
  const auto end = std::ranges::upper_bound(part_ends_, column);
  const Projection* part = parts_[end - part_ends_.begin()];
  return {part, column - *end + part->weight->rows};
}

void Weights::pack_columns(const Chunk& chunk, int64_t begin, int64_t end, std::byte* out) const {
  const ProductParameters& where = chunk.parameters;
  std::vector<std::byte> units(units_ * kUnitBytes);
  std::vector<float> room(depth_);
  std::vector<float> scales(blocks_);
  std::vector<float> offsets(blocks_);
  for (int64_t column = begin; column < end; ++column) {
    const auto [part, row] = source_of(where.first_column.value + column);
    read_units(*part->weight, row, packing_.format, room, units.data());
    if (order_.taps > 1) {
      (packing_.format == kWeightsF32 ? put_taps_first<float>
                                      : put_taps_first<uint16_t>)(units, depth_, order_.taps, room);
    }
    for (int64_t unit = 0; unit < units_; ++unit) {
      std::memcpy(out + in_panels(unit, units_, column) * kUnitBytes, &units[unit * kUnitBytes],
                  kUnitBytes);
    }
    if (blocks_ > 0) part->weight->read_scales(row, scales, offsets);
    for (int64_t block = 0; block < blocks_; ++block) {
      std::byte* at = out + where.scales_at.value * kWordBytes +
                      in_panels(block, blocks_, column) * packing_.block_bytes();
      at = put_scale(scales[block], packing_.half_scales, at);
      if (packing_.has_offset) put_scale(offsets[block], packing_.half_scales, at);
    }
    if (!part->bias.empty()) {
      std::memcpy(out + (where.bias_at.value + column) * kWordBytes, &part->bias[row], kWordBytes);
    }
  }
}

void Weights::pack(const Chunk& chunk, ThreadPool& pool, std::byte* out) const {
  pool.run_ranges(
      chunk.parameters.columns.value, kColumnsPerTask,
      [&](int64_t begin, int64_t end, int /*thread*/) { pack_columns(chunk, begin, end, out); });
  for (const Projection* part : parts_) part->weight->release();
}

BufferPtr Weights::upload(const Chunk& chunk, LaunchList& list) const {
  BufferPtr buffer = list.device().allocate(chunk.bytes);
  std::byte* out = list.upload(buffer, chunk.bytes).data();
  const cpu::Turn turn(list.device().workers());
  pack(chunk, turn.pool(), out);
  return buffer;
}

BufferPtr Weights::on_device(const Chunk& chunk, LaunchList& list) const {
  if (chunk.buffer) return chunk.buffer;
  KeptWeights& kept = list.device().kept_weights();
  if (BufferPtr found = kept.find(*chunk.kept)) return found;
  const bool keeps = list.device().make_room_to_keep(chunk.bytes);
  BufferPtr buffer = upload(chunk, list);
  if (keeps) {
    // At once, since a pass that is cancelled drops the commands that it has not run.
    list.run_commands();
    kept.keep(*chunk.kept, buffer);
  }
  return buffer;
}

}  // namespace minnow::gpu
