#include "backends/cpu/sequence/cpu_state.h"

#include <algorithm>

#include "backends/cpu/sequence/sequence_steps.h"

namespace minnow::cpu {
namespace {

using kernels::kPagePositions;

void append_cache(const CacheLayout& cache, std::byte* const* pages, int64_t length,
                  std::vector<std::byte>& out) {
  const int64_t size = cache.head.bytes / kPagePositions;
  auto at = std::ssize(out);
  out.resize(at + length * cache.heads * size);
  for (int64_t position = 0; position < length; ++position) {
    const std::byte* first = pages[position / kPagePositions] + cache.offset;
    for (int64_t head = 0; head < cache.heads; ++head, at += size) {
      kernels::read_position(cache.head, first + head * cache.head.bytes, position % kPagePositions,
                             out.data() + at);
    }
  }
}

}  // namespace

CpuState::CpuState(std::shared_ptr<const StateLayout> layout)
    : layout_(std::move(layout)), pages_(layout_->page_bytes), recurrent_(*layout_) {}

std::unique_ptr<State> CpuState::fork() {
  auto copy = std::make_unique<CpuState>(layout_);
  copy->pages_ = pages_.share(length_);
  copy->recurrent_ = recurrent_.share(length_);
  copy->length_ = length_;
  return copy;
}

bool CpuState::can_rewind(int64_t length) const {
  if (length < 0 || length > length_) return false;
  return length == 0 || layout_->recurrent.empty() || length > recurrent_.pending();
}

void CpuState::rewind(int64_t length) {
  check_rewind(*this, length);
  length_ = length;
  pages_.truncate(length);
}

void CpuState::reserve(int64_t length) {
  if (length <= length_) return;
  pages_.reserve(length_, length);
  recurrent_.prepare(length_, 0);
}

std::vector<MemoryBlock> CpuState::memory() const {
  std::vector<MemoryBlock> blocks;
  pages_.list_blocks(blocks);
  recurrent_.list_blocks(blocks);
  return blocks;
}

std::vector<std::byte> CpuState::contents() {
  const auto length_bytes = std::as_bytes(std::span(&length_, 1));
  std::vector<std::byte> out(length_bytes.begin(), length_bytes.end());
  for (const auto& [number, cache] : layout_->caches) append_cache(cache, pages(), length_, out);
  recurrent_.append_contents(length_, out);
  return out;
}

void CpuState::begin(const Segment& segment) {
  pages_.make_room(length_, length_ + segment.rows);
  recurrent_.prepare(length_, segment.tentative_rows);
}

void CpuState::end(const Segment& segment) {
  length_ += segment.rows;
  recurrent_.set_pending(length_ - segment.tentative_rows - 1);
  changing_ = false;
}

void CpuState::abandon() {
  rewind(changing_ ? 0 : length_);
  changing_ = false;
}

std::unique_ptr<State> make_state(std::shared_ptr<const StateLayout> layout) {
  return std::make_unique<CpuState>(std::move(layout));
}

void begin_pass(const StateLayout& layout, std::span<const Segment> segments) {
  check_segments(segments, [&](const State* state) {
    const auto* own = dynamic_cast<const CpuState*>(state);
    return own != nullptr && &own->layout() == &layout;
  });
  for (const Segment& segment : segments) CpuState::of(segment).begin(segment);
}

void end_pass(std::span<const Segment> segments) {
  for (const Segment& segment : segments) CpuState::of(segment).end(segment);
}

void abandon_pass(std::span<const Segment> segments) {
  for (const Segment& segment : segments) {
    if (auto* state = dynamic_cast<CpuState*>(segment.state)) state->abandon();
  }
}

}  // namespace minnow::cpu
