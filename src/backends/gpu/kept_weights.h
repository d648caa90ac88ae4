#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "backends/gpu/driver.h"

namespace minnow::gpu {

/// Streamed weights that stay on the device while there is room, so that the next pass need not
/// upload them, even if it belongs to another program. Any thread may use it.
class KeptWeights {
 public:
  /// The place of one chunk. Holding it says that a loaded program may use the chunk again.
  struct Place {
    BufferPtr buffer;
    uint64_t last_use = 0;
  };

  [[nodiscard]] std::shared_ptr<Place> place_of(uint64_t key);
  /// Null if it is not kept.
  [[nodiscard]] BufferPtr find(Place& place);
  void keep(Place& place, BufferPtr buffer);

  /// Gives up about so many bytes, the longest unused first, and returns how many it did. Chunks of
  /// loaded programs go last, and only if `even_in_use`: a pass that does not fit would otherwise
  /// always drop just what it needs next.
  int64_t drop(int64_t bytes, bool even_in_use);
  [[nodiscard]] int64_t bytes() const { return bytes_; }

 private:
  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Place>> places_;
  std::atomic<int64_t> bytes_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace minnow::gpu
