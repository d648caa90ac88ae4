#include "backends/cpu/sequence/cpu_state.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/sequence/sequence_steps.h"
#include "base/error.h"

namespace minnow::cpu {
namespace {

using kernels::kPagePositions;

void append_cache(const CacheLayout& cache, std::byte* const* pages, int64_t first_position,
                  int64_t length, std::vector<std::byte>& out) {
  const int64_t size = cache.head.bytes / kPagePositions;
  auto at = std::ssize(out);
  out.resize(at + (length - first_position) * cache.heads * size);
  for (int64_t position = first_position; position < length; ++position) {
    const std::byte* first = pages[position / kPagePositions] + cache.offset;
    for (int64_t head = 0; head < cache.heads; ++head, at += size) {
      kernels::read_position(cache.head, first + head * cache.head.bytes, position % kPagePositions,
                             out.data() + at);
    }
  }
}

}  // namespace

CpuState::CpuState(std::shared_ptr<const StateLayout> layout)
    : layout_(std::move(layout)),
      pages_(layout_->page_bytes),
      sliding_(layout_->sliding_page_bytes, layout_->window),
      recurrent_(*layout_) {}

std::unique_ptr<State> CpuState::fork() {
  auto copy = std::make_unique<CpuState>(layout_);
  copy->pages_ = pages_.share(length_);
  copy->sliding_ = sliding_.share(length_);
  copy->recurrent_ = recurrent_.share(length_);
  copy->length_ = length_;
  return copy;
}

bool CpuState::can_rewind(int64_t length) const {
  if (length < 0 || length > length_) return false;
  if (length == 0) return true;
  return length >= sliding_.shortest() &&
         (layout_->recurrent.empty() || length > recurrent_.pending());
}

void CpuState::rewind(int64_t length) {
  check_rewind(*this, length);
  length_ = length;
  pages_.truncate(length);
  sliding_.truncate(length);
}

void CpuState::reserve(int64_t length) {
  if (length <= length_) return;
  pages_.reserve(length_, length);
  sliding_.reserve(length_, length);
  recurrent_.prepare(length_, 0);
}

std::vector<MemoryBlock> CpuState::memory() const {
  std::vector<MemoryBlock> blocks;
  pages_.list_blocks(blocks);
  sliding_.list_blocks(blocks);
  recurrent_.list_blocks(blocks);
  return blocks;
}

std::vector<std::byte> CpuState::contents() {
  const auto length_bytes = std::as_bytes(std::span(&length_, 1));
  std::vector<std::byte> out(length_bytes.begin(), length_bytes.end());
  for (const auto& [number, cache] : layout_->caches) {
    const int64_t first = cache.slides ? std::max<int64_t>(length_ + 1 - layout_->window, 0) : 0;
    append_cache(cache, pages(cache), first, length_, out);
  }
  recurrent_.append_contents(length_, out);
  return out;
}

// The unused part of a last page holds whatever its memory held before, which may be another
// client's, so a cleared copy is saved in its place.
std::vector<CachePages::Page> CpuState::save_pages(bool sliding) {
  std::vector<CachePages::Page> saved = (sliding ? sliding_ : pages_).save(length_);
  const int64_t used = length_ % kPagePositions;
  if (saved.empty() || used == 0) return saved;
  auto last = std::make_shared<AlignedBuffer>(saved.back()->size());
  std::memcpy(last->data(), saved.back()->data(), last->size());
  for (const auto& [number, cache] : layout_->caches) {
    if (cache.slides != sliding) continue;
    for (int64_t head = 0; head < cache.heads; ++head) {
      kernels::clear_positions(cache.head, last->data() + cache.offset + head * cache.head.bytes,
                               used);
    }
  }
  saved.back() = std::move(last);
  return saved;
}

// A snapshot is the window's pages, and then any recurrent memory.
StateImage CpuState::save() {
  MINNOW_ASSERT(length_ > 0);
  StateImage image{save_pages(false), save_pages(true), length_, sliding_.shortest()};
  if (layout_->recurrent.empty()) return image;
  for (StateImage::Buffer& part : recurrent_.save(length_))
    image.snapshot.push_back(std::move(part));
  image.shortest = length_;
  return image;
}

void CpuState::restore(const StateImage& image, int64_t length) {
  std::span<const StateImage::Buffer> window = image.snapshot;
  RecurrentMemory recurrent(*layout_);
  if (!layout_->recurrent.empty()) {
    constexpr size_t kParts = RecurrentMemory::kSavedParts;
    MINNOW_ASSERT(length == image.length && window.size() >= kParts);
    recurrent.restore(window.last<kParts>(), length);
    window = window.first(window.size() - kParts);
  }
  MINNOW_ASSERT(length > 0 && length <= image.length);
  CachePages sliding =
      sliding_.restored(window, CachePages::pages_for(image.length) - std::ssize(window), length);
  pages_ = pages_.restored(image.pages, 0, length);
  sliding_ = std::move(sliding);
  recurrent_ = std::move(recurrent);
  length_ = length;
}

void CpuState::begin(const Segment& segment) {
  const int64_t end = length_ + segment.rows;
  pages_.make_room(length_, end);
  sliding_.slide(std::min(length_, end - kRowsBehindWindow));
  sliding_.make_room(length_, end);
  recurrent_.prepare(length_, segment.tentative_rows);
}

void CpuState::end(const Segment& segment) {
  length_ += segment.rows;
  sliding_.slide(length_ - std::max(kRowsBehindWindow, segment.tentative_rows));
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
