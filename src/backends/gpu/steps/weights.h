#pragma once

#include <span>
#include <vector>

#include "backends/gpu/launch_list.h"
#include "graph/ops.h"

namespace minnow::gpu {

/// How a matrix is laid out for the kernels. Levels and scales keep the width that they have in the
/// file, except that other bit counts grow to 4 or 8, and blocks that do not fill units become
/// fp32.
struct Packing {
  explicit Packing(const Matrix& matrix);
  Packing() = default;

  int format = kWeightsF32;
  int64_t block = 0;
  int zero = 0;
  bool half_scales = false;
  bool has_offset = false;

  [[nodiscard]] int64_t unit_weights() const;
  [[nodiscard]] int64_t block_bytes() const { return (half_scales ? 2 : 4) * (has_offset ? 2 : 1); }
  friend bool operator==(const Packing&, const Packing&) = default;
};

/// Matrices of one depth and packing as the columns of one product, cut into chunks that each fit a
/// binding.
class Weights {
 public:
  struct Order {
    bool gated = false;  // The two matrices' columns alternate, instead of lying side by side.
    /// If more than 1, a column's [channel][tap] becomes [tap][channel]. Not for blocks.
    int64_t taps = 1;
    int64_t together = kPanelColumns;  // A chunk has a multiple of so many columns.
  };

  struct Chunk {
    ProductParameters parameters;  // Those that describe the weights.
    int64_t bytes = 0;
    uint64_t key = 0;                          // Differs between chunks whose bytes differ.
    BufferPtr buffer;                          // Null if they are streamed,
    std::shared_ptr<KeptWeights::Place> kept;  // and this is null unless they are.
  };

  /// It only plans the chunks, and leaves out their keys. `parts` outlive it.
  Weights(std::vector<const Projection*> parts, Order order, const Device& device);

  /// This reads all of any matrix that is not in a file.
  void make_keys();

  /// Of all the chunks.
  [[nodiscard]] int64_t bytes() const;
  [[nodiscard]] const Order& order() const { return order_; }
  [[nodiscard]] const Packing& packing() const { return packing_; }
  [[nodiscard]] std::span<const Projection* const> parts() const { return parts_; }
  [[nodiscard]] std::span<const Chunk> chunks() const { return chunks_; }
  [[nodiscard]] std::span<Chunk> chunks() { return chunks_; }

  /// `out` has the chunk's bytes, and they are zeros.
  void pack(const Chunk& chunk, ThreadPool& pool, std::byte* out) const;
  /// Packs it into a new buffer.
  [[nodiscard]] BufferPtr upload(const Chunk& chunk, LaunchList& list) const;
  /// For a pass. A streamed chunk is uploaded unless it was kept, and is kept if there is room.
  [[nodiscard]] BufferPtr on_device(const Chunk& chunk, LaunchList& list) const;

 private:
  [[nodiscard]] Chunk plan_chunk(int64_t first_column, int64_t columns) const;
  /// The part that holds a column, and its row there.
  [[nodiscard]] std::pair<const Projection*, int64_t> source_of(int64_t column) const;
  void pack_columns(const Chunk& chunk, int64_t begin, int64_t end, std::byte* out) const;

  std::vector<const Projection*> parts_;
  std::vector<int64_t> part_ends_;  // Among the columns, if they lie side by side.
  Order order_;
  Packing packing_;
  int64_t depth_;
  int64_t units_ = 0;   // Of one column,
  int64_t blocks_ = 0;  // likewise.
  bool has_bias_ = false;
  std::vector<Chunk> chunks_;
};

}  // namespace minnow::gpu
