#include "backends/gpu/state.h"

#include <algorithm>

namespace minnow::gpu {
namespace {

std::vector<std::byte> read_back(LaunchList& list, const BufferPtr& buffer, int64_t bytes) {
  std::vector<std::byte> contents(bytes);
  list.download(buffer, contents);
  list.submit();
  return contents;
}

// Zeroes the part of the last page that holds no position.
void clear_unused(const CacheLayout& cache, int64_t length, std::span<std::byte> pages) {
  const int64_t used = length % kPagePositions;
  if (used == 0) return;
  const auto fill_words = [&](int64_t at, int64_t count) {
    std::ranges::fill(pages.last(cache.bytes(1)).subspan(4 * at, 4 * count), std::byte{});
  };
  const int64_t key_lines = cache.shape.heads.value * cache.shape.key_words.value;
  for (int64_t line = 0; line < key_lines; ++line) {
    fill_words(line * kPagePositions + used, kPagePositions - used);
  }
  const int64_t value_words = cache.shape.heads.value * cache.shape.value_words.value;
  fill_words(key_lines * kPagePositions + used * value_words,
             (kPagePositions - used) * value_words);
}

}  // namespace

std::unique_ptr<State> GpuState::fork() {
  auto copy = std::make_unique<GpuState>(*this);
  copy->drop_unused_pages();
  return copy;
}

void GpuState::drop_unused_pages() {
  pages_.resize(std::min<size_t>(pages_.size(), ceil_div(length_, kPagePositions)));
}

bool GpuState::can_rewind(int64_t length) const {
  const int64_t least = layout_->recurrent.empty() ? 0 : settled_;
  return length == 0 || (length >= least && length <= length_);
}

void GpuState::rewind(int64_t length) {
  check_rewind(*this, length);
  length_ = length;
  settled_ = std::min(settled_, length);
  drop_unused_pages();
}

void GpuState::reserve(int64_t length) {
  if (length <= length_) return;
  own_pages(length);
  own_recurrent();
}

std::vector<MemoryBlock> GpuState::memory() const {
  std::vector<MemoryBlock> blocks;
  blocks.reserve(pages_.size());
  for (const PagePtr& page : pages_) blocks.push_back({page.get(), layout_->pages->page_bytes()});
  if (!memory_) return blocks;
  const auto add = [&](const BufferPtr& buffer) {
    if (buffer) blocks.push_back({buffer.get(), buffer->bytes()});
  };
  std::ranges::for_each(memory_->matrices, add);
  add(memory_->history);
  add(memory_->next_history);
  return blocks;
}

int64_t GpuState::history_bytes(int64_t unsettled_rows) const {
  return (layout_->history_rows + unsettled_rows) * layout_->history_stride * sizeof(float);
}

// Kernels count positions from here, so that one token's launches are the same as the next one's.
int64_t GpuState::origin() const {
  return std::max<int64_t>(settled_ - layout_->history_rows - 1, 0);
}

void GpuState::own_pages(int64_t length) {
  if (!layout_->pages || length == length_) return;
  const auto held = layout_->hold_pages();
  PagePool& pool = *layout_->pages;
  // Only a page that is partly filled can be both shared and written to.
  const int64_t last = length_ / kPagePositions;
  const bool copies = length_ % kPagePositions != 0 && pages_[last].use_count() > 1;
  const int64_t more = std::max<int64_t>(ceil_div(length, kPagePositions) - std::ssize(pages_), 0);
  if (!copies && more == 0) return;
  const std::vector<PagePtr> taken =
      pool.take(more + (copies ? 1 : 0), pages_.empty() ? nullptr : pages_.back().get());
  if (copies) {
    LaunchList list(*layout_->device);
    pool.copy(*pages_[last], *taken.front(), list);
    list.submit();
    pages_[last] = taken.front();
  }
  pages_.insert(pages_.end(), taken.end() - more, taken.end());
}

void GpuState::own_recurrent() {
  if (layout_->recurrent.empty() || memory_.use_count() == 1) return;
  Device& device = *layout_->device;
  LaunchList list(device);
  const auto moved = [&](const auto& old, int64_t bytes) {
    BufferPtr buffer = device.allocate(bytes);
    if (length_ > 0) list.copy({old(), buffer, bytes});
    return buffer;
  };

  Recurrent memory;
  for (size_t i = 0; i < layout_->recurrent.size(); ++i) {
    const int64_t bytes = layout_->recurrent[i].matrix_bytes();
    memory.matrices.push_back(bytes == 0 ? nullptr
                                         : moved([&] { return memory_->matrices[i]; }, bytes));
  }
  memory.history = moved([&] { return memory_->history; }, history_bytes(length_ - settled_));
  // The old memory is given up only now, or a fork could change it before it has been copied.
  list.submit();
  memory_ = std::make_shared<Recurrent>(std::move(memory));
}

void GpuState::begin(const Segment& segment) {
  own_pages(length_ + segment.rows);
  own_recurrent();
  if (!memory_) return;
  layout_->device->ensure(memory_->next_history, history_bytes(segment.tentative_rows));
}

void GpuState::run_recurrent(size_t number, const Segment& segment, int64_t first_row,
                             Bound tensors, LaunchList& list) const {
  const RecurrentLayout& part = layout_->recurrent[number];
  if (part.conv() != nullptr)
    return run_short_conv(part, segment, first_row, std::move(tensors), list);
  const op::LinearAttention& delta = *part.delta();
  const int64_t end = length_ + segment.rows;
  const DeltaParameters parameters{.key_heads = delta.key_heads,
                                   .value_heads = delta.value_heads,
                                   .key_size = delta.key_size,
                                   .value_size = delta.value_size,
                                   .normalise = delta.normalise,
                                   .taps = delta.taps,
                                   .first_row = first_row,
                                   .begin = length_ - origin(),
                                   .end = end - origin(),
                                   .settled = settled_ - origin(),
                                   .new_settled = end - segment.tentative_rows - origin(),
                                   .history = layout_->history_rows,
                                   .entry_at = part.entry_at,
                                   .history_stride = layout_->history_stride};
  const int64_t rows = end - settled_;
  const BufferPtr entries = list.scratch(rows * part.entry_floats() * sizeof(float));
  const BufferPtr out = tensors.outputs[0];
  tensors.inputs[3] = memory_->history;
  tensors.inputs[4] = part.filter;
  tensors.outputs = {entries, memory_->next_history};
  list.launch({"delta_mix"},
              ceil_div((layout_->history_rows + rows) * part.entry_floats(), kThreads), parameters,
              tensors, kThreads * delta.taps * kElementWork);
  // For each row, a thread reads a key and a query for every float that it has.
  list.launch({"delta_scan", {part.floats_per_thread()}}, part.groups(), parameters,
              {{entries}, {out, memory_->matrices[number]}},
              rows * kThreads * part.floats_per_thread() * kElementWork);
}

void GpuState::run_short_conv(const RecurrentLayout& part, const Segment& segment,
                              int64_t first_row, Bound tensors, LaunchList& list) const {
  const int64_t end = length_ + segment.rows;
  const ShortConvParameters parameters{.channels = part.conv()->channels(),
                                       .taps = part.conv()->taps,
                                       .first_row = first_row,
                                       .begin = length_ - origin(),
                                       .end = end - origin(),
                                       .settled = settled_ - origin(),
                                       .new_settled = end - segment.tentative_rows - origin(),
                                       .history = layout_->history_rows,
                                       .entry_at = part.entry_at,
                                       .history_stride = layout_->history_stride};
  tensors.inputs[1] = memory_->history;
  tensors.inputs[2] = part.filter;
  tensors.outputs[1] = memory_->next_history;
  const int64_t positions = layout_->history_rows + end - settled_;
  list.launch({"short_conv"}, ceil_div(positions * part.entry_floats(), kThreads), parameters,
              tensors, kThreads * part.conv()->taps * kElementWork);
}

void GpuState::end(const Segment& segment) {
  length_ += segment.rows;
  settled_ = length_ - segment.tentative_rows;
  if (memory_) std::swap(memory_->history, memory_->next_history);
}

std::vector<std::byte> GpuState::contents() {
  std::vector<std::byte> out(sizeof length_);
  std::memcpy(out.data(), &length_, sizeof length_);
  if (length_ == 0) return out;
  const auto append = [&](const std::vector<std::byte>& part) {
    out.insert(out.end(), part.begin(), part.end());
  };

  // An empty pass settles every row, which gives equal states equal bytes.
  const auto held = layout_->hold_pages();
  GpuState settled(*this);
  LaunchList list(*layout_->device);
  settled.begin({});
  for (size_t i = 0; i < layout_->recurrent.size(); ++i) {
    settled.run_recurrent(i, {}, 0, {}, list);
    const int64_t bytes = layout_->recurrent[i].matrix_bytes();
    if (bytes > 0) append(read_back(list, settled.memory_->matrices[i], bytes));
  }
  if (memory_) append(read_back(list, settled.memory_->next_history, history_bytes(0)));
  for (size_t i = 0; i < layout_->caches.size(); ++i) {
    const int64_t bytes = layout_->caches[i].bytes(1);
    std::vector<std::byte> pages(layout_->caches[i].bytes(length_));
    for (int64_t page = 0; page * kPagePositions < length_; ++page) {
      list.download(pages_[page]->slab->caches[i], std::span(pages).subspan(page * bytes, bytes),
                    pages_[page]->place * bytes);
    }
    list.submit();
    clear_unused(layout_->caches[i], length_, pages);
    append(pages);
  }
  return out;
}

}  // namespace minnow::gpu
