#include "llm/disk/state_file.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/files.h"
#include "base/hash.h"
#include "base/memory.h"

namespace minnow::llm {
namespace {

using BufferEntry = StateFile::BufferEntry;

// A buffer is read and checked in runs that stay in the second-level cache in between.
constexpr size_t kCheckedRunBytes = 128 << 10;

struct StateFileHead {
  std::array<char, 8> magic{'M', 'N', 'W', 'S', 'T', 'A', 'T', '1'};
  uint64_t keys = 0;
  uint64_t buffers = 0;
  uint64_t checksum = 0;
};

int64_t bytes_before_buffers(size_t keys, size_t buffers) {
  return sizeof(StateFileHead) + keys * sizeof(StateKey) + buffers * sizeof(BufferEntry);
}

uint64_t checksum_of_tables(const StateName& name, std::span<const StateKey> keys,
                            std::span<const BufferEntry> buffers) {
  return hash_bytes(std::as_bytes(buffers),
                    hash_bytes(std::as_bytes(keys), hash_text(name.text())));
}

/// Calls `prepare` with each run of the buffer, just before that is hashed.
template <typename Prepare>
uint64_t checksum_of_buffer(const AlignedBuffer& buffer, const Prepare& prepare) {
  uint64_t checksum = 0;
  for (size_t at = 0; at < buffer.size(); at += kCheckedRunBytes) {
    const std::span run(buffer.data() + at, std::min(kCheckedRunBytes, buffer.size() - at));
    prepare(run);
    checksum = hash_bytes(run, checksum);
  }
  return checksum;
}

}  // namespace

int64_t StatePiece::file_bytes() const {
  int64_t bytes = bytes_before_buffers(keys.size(), buffers.size());
  for (const StateImage::Buffer& buffer : buffers) bytes += static_cast<int64_t>(buffer->size());
  return bytes;
}

void StatePiece::write(const StateFolder& folder) const {
  AtomicFile file(folder.path_of(name), FileAccess::kOwnerOnly);
  std::vector<BufferEntry> table;
  for (const StateImage::Buffer& buffer : buffers) {
    table.push_back({buffer->size(), checksum_of_buffer(*buffer, [](std::span<std::byte>) {})});
  }
  const StateFileHead head{.keys = keys.size(),
                           .buffers = table.size(),
                           .checksum = checksum_of_tables(name, keys, table)};
  file.append(std::as_bytes(std::span(&head, 1)));
  file.append(std::as_bytes(keys));
  file.append(std::as_bytes(std::span(table)));
  for (const StateImage::Buffer& buffer : buffers) file.append({buffer->data(), buffer->size()});
  file.commit();
}

StateFile::StateFile(const StateFolder& folder, const StateName& name)
    : file_(MappedFile::open(folder.path_of(name))) {
  StateFileHead head;
  auto left = static_cast<uint64_t>(file_->size());
  const auto take = [&](uint64_t count, uint64_t size) {
    if (count > left / size) throw damage();
    left -= count * size;
  };
  take(1, sizeof head);
  file_->read(0, std::as_writable_bytes(std::span(&head, 1)));
  if (head.magic != StateFileHead().magic || head.keys == 0 || head.buffers == 0) throw damage();
  take(head.keys, sizeof(StateKey));
  take(head.buffers, sizeof(BufferEntry));
  keys_.resize(head.keys);
  buffers_.resize(head.buffers);
  file_->read(sizeof head, std::as_writable_bytes(std::span(keys_)));
  file_->read(bytes_before_buffers(keys_.size(), 0), std::as_writable_bytes(std::span(buffers_)));
  if (checksum_of_tables(name, keys_, buffers_) != head.checksum) throw damage();
  for (const BufferEntry& buffer : buffers_) take(buffer.bytes, 1);
  if (left > 0) throw damage();
}

Error StateFile::damage() const {
  return {ErrorCode::kBadModel, "{}: the stored state is damaged", file_->path().string()};
}

std::vector<StateImage::Buffer> StateFile::read_buffers(const CancelToken* cancel) const {
  std::vector<StateImage::Buffer> read;
  int64_t offset = bytes_before_buffers(keys_.size(), buffers_.size());
  for (const BufferEntry& entry : buffers_) {
    const AlignedBuffer& buffer = *read.emplace_back(std::make_shared<AlignedBuffer>(entry.bytes));
    prefer_huge_pages(buffer.data(), static_cast<int64_t>(entry.bytes));
    const auto fill = [&](std::span<std::byte> run) {
      check_cancel(cancel);
      file_->read(std::exchange(offset, offset + std::ssize(run)), run);
    };
    if (checksum_of_buffer(buffer, fill) != entry.checksum) throw damage();
  }
  return read;
}

}  // namespace minnow::llm
