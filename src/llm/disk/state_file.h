#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/mapped_file.h"
#include "llm/disk/state_folder.h"
#include "runtime/backend.h"

// One page or snapshot on the disk. Numbers are 64 bits wide, in the machine's own order:
//
//   "MNWSTAT1", the number of keys, the number of buffers, a checksum of the name and the next two
//   the key of each prefix that it serves, the shortest first
//   the size and checksum of each buffer
//   the buffers

namespace minnow::llm {

/// What one file is to hold.
struct StatePiece {
  StateName name;
  int64_t first_row = 0;  // The length of the prefix that `name.from` stands for.
  std::span<const StateKey> keys;
  std::span<const StateImage::Buffer> buffers;

  [[nodiscard]] int64_t file_bytes() const;
  void write(const StateFolder& folder) const;
};

/// Its methods throw kBadModel if the file is damaged, and other errors if it cannot be read.
class StateFile {
 public:
  StateFile(const StateFolder& folder, const StateName& name);

  [[nodiscard]] const std::vector<StateKey>& keys() const { return keys_; }
  /// They are copies, so nothing that happens to the file later can change a state.
  [[nodiscard]] std::vector<StateImage::Buffer> read_buffers(const CancelToken* cancel) const;

  struct BufferEntry {
    uint64_t bytes = 0;
    uint64_t checksum = 0;
  };

 private:
  [[nodiscard]] Error damage() const;

  std::shared_ptr<const MappedFile> file_;
  std::vector<StateKey> keys_;
  std::vector<BufferEntry> buffers_;
};

}  // namespace minnow::llm
