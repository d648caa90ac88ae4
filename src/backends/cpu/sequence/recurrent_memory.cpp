#include "backends/cpu/sequence/recurrent_memory.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "base/checked.h"
#include "base/thread_pool.h"
#include "kernels/table.h"

namespace minnow::cpu {
namespace {

int64_t bytes_of(int64_t floats) { return checked_mul(floats, sizeof(float)); }

void append_floats(std::span<const float> floats, std::vector<std::byte>& out) {
  const auto bytes = std::as_bytes(floats);
  out.insert(out.end(), bytes.begin(), bytes.end());
}

}  // namespace

kernels::DeltaUpdate RecurrentMemory::update_of(const RecurrentLayout& part, int64_t position,
                                                int64_t head, int64_t strip) const {
  const float* logged = entry(position);
  return {logged[part.decay_at(head)], logged + part.key_at(part.key_head_of(head)),
          logged + part.change_at(head, strip)};
}

void RecurrentMemory::prepare(int64_t length, int64_t tentative_rows) {
  if (layout_->recurrent.empty()) return;
  if (layout_->matrix_floats > 0 && (!matrices_ || shared_)) {
    auto own = std::make_shared<AlignedBuffer>(bytes_of(layout_->matrix_floats));
    if (length > 0) std::memcpy(own->data(), matrices_->data(), own->size());
    matrices_ = std::move(own);
    shared_ = false;
  }
  const int64_t needed = layout_->most_taps + tentative_rows;
  if (needed > capacity_) copy_history(length, needed, *this);
  if (length > 0) return;
  pending_ = -1;
  for (int64_t position = -layout_->most_taps; position < 0; ++position) {
    std::fill_n(entry(position), layout_->entry_floats, 0.0F);
  }
}

void RecurrentMemory::copy_history(int64_t length, int64_t capacity,
                                   RecurrentMemory& target) const {
  const int64_t entry_bytes = bytes_of(layout_->entry_floats);
  AlignedBuffer history(checked_mul(capacity, entry_bytes));
  if (length > 0) {
    for (int64_t position = pending_ + 1 - layout_->most_taps; position < length; ++position) {
      std::memcpy(history.data() + (position + capacity) % capacity * entry_bytes, entry(position),
                  entry_bytes);
    }
  }
  target.history_ = std::move(history);
  target.capacity_ = capacity;
}

RecurrentMemory RecurrentMemory::share(int64_t length) {
  RecurrentMemory copy(*layout_);
  if (layout_->recurrent.empty() || length == 0) return copy;
  copy_history(length, layout_->most_taps + length - pending_ - 1, copy);
  copy.matrices_ = matrices_;
  copy.pending_ = pending_;
  copy.shared_ = shared_ = true;
  return copy;
}

void RecurrentMemory::list_blocks(std::vector<MemoryBlock>& blocks) const {
  if (matrices_) blocks.push_back({matrices_->data(), bytes_of(layout_->matrix_floats)});
  if (capacity_ > 0)
    blocks.push_back({history_.data(), capacity_ * bytes_of(layout_->entry_floats)});
}

void RecurrentMemory::append_contents(int64_t length, std::vector<std::byte>& out) const {
  if (length == 0) return;
  const FlushSubnormals as_in_a_pass;
  const auto& delta = kernels::choose(kernels::delta_table(), layout_->isa);
  for (const auto& [output, part] : layout_->recurrent) {
    std::vector<float> updated(part.strip_size());
    for (int64_t head = 0; head < part.value_heads; ++head) {
      for (int64_t strip = 0; strip < part.strips; ++strip) {
        const float* current = matrices() + part.strip_at(head, strip);
        for (int64_t position = pending_; position < length; ++position) {
          delta.update(update_of(part, position, head, strip), part.key_size, current,
                       updated.data());
          current = updated.data();
        }
        append_floats(updated, out);
      }
    }
    for (int64_t position = length - part.taps + 1; position < length; ++position) {
      append_floats(std::span(entry(position) + part.entry_offset, part.channels), out);
    }
  }
}

std::array<StateImage::Buffer, RecurrentMemory::kSavedParts> RecurrentMemory::save(int64_t length) {
  RecurrentMemory copy = share(length);
  if (!copy.matrices_) copy.matrices_ = std::make_shared<AlignedBuffer>();
  return {copy.matrices_, std::make_shared<AlignedBuffer>(std::move(copy.history_))};
}

void RecurrentMemory::restore(std::span<const StateImage::Buffer, kSavedParts> saved,
                              int64_t length) {
  const AlignedBuffer& history = *saved[1];
  const int64_t capacity = static_cast<int64_t>(history.size()) / bytes_of(layout_->entry_floats);
  // share() leaves room for just the convolutions' reach and the rows that are still tentative.
  const int64_t tentative = capacity - layout_->most_taps;
  if (std::cmp_not_equal(saved[0]->size(), bytes_of(layout_->matrix_floats)) || tentative < 0 ||
      tentative >= length) {
    throw Error(ErrorCode::kInvalidArgument, "the stored recurrent state does not fit this model");
  }
  history_ = AlignedBuffer(history.size());
  std::memcpy(history_.data(), history.data(), history.size());
  capacity_ = capacity;
  pending_ = length - tentative - 1;
  if (layout_->matrix_floats > 0) matrices_ = saved[0];
  shared_ = true;
}

}  // namespace minnow::cpu
