#pragma once

#include <cstdint>
#include <map>

#include "graph/graph.h"
#include "kernels/attention.h"

namespace minnow::cpu {

/// One cache's part of every page: its heads, one after another.
struct CacheLayout {
  kernels::HeadLayout head;
  int64_t heads;
  int64_t offset;  // In bytes.
  bool slides;     // Whether it is in the pages that are freed behind the window.
};

/// The state of one recurrent op. Sizes and offsets count floats.
///
/// Its matrices are [value head][strip][key size][strip columns]. Its history is a ring with an
/// entry for each recent row: the row's raw channels, for the convolution; then its keys, decays
/// and changes, which are its update of the matrices. A ShortConv has no heads, and so only
/// channels.
struct RecurrentLayout {
  int64_t channels = 0;
  int64_t taps = 0;
  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  int64_t strip_columns = 0;
  int64_t strips = 0;  // Of one head.
  int64_t matrices_offset = 0;
  int64_t entry_offset = 0;

  [[nodiscard]] int64_t strip_size() const { return key_size * strip_columns; }
  [[nodiscard]] int64_t key_head_of(int64_t value_head) const {
    return value_head / (value_heads / key_heads);
  }

  /// An offset into the state's matrices.
  [[nodiscard]] int64_t strip_at(int64_t head, int64_t strip) const {
    return matrices_offset + (head * strips + strip) * strip_size();
  }

  // Offsets into an entry of the history.
  [[nodiscard]] int64_t key_at(int64_t key_head) const {
    return entry_offset + channels + key_head * key_size;
  }
  [[nodiscard]] int64_t change_at(int64_t head, int64_t strip) const {
    return key_at(key_heads) + (head * strips + strip) * strip_columns;
  }
  [[nodiscard]] int64_t decay_at(int64_t head) const { return change_at(value_heads, 0) + head; }
};

struct StateLayout {
  Isa isa = Isa::kPortable;

  std::map<int, CacheLayout> caches;  // By op::Attention::cache.
  int64_t page_bytes = 0;
  int64_t sliding_page_bytes = 0;
  int64_t window = 0;  // The longest of the caches that slide.

  std::map<ValueId, RecurrentLayout> recurrent;  // By the op's output.
  int64_t matrix_floats = 0;
  int64_t entry_floats = 0;
  int64_t most_taps = 0;
};

}  // namespace minnow::cpu
