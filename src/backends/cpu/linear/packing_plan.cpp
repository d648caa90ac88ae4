#include "backends/cpu/linear/packing_plan.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/linear/panels.h"
#include "base/checked.h"
#include "base/hash.h"
#include "base/mapped_file.h"
#include "base/memory.h"

namespace minnow::cpu {
namespace {

// No more than this lies between two matrices.
constexpr int64_t kGapBytes = kCacheLine;

}  // namespace

PackingPlan::PackingPlan(std::span<const Matrix* const> matrices) : key_(kPanelLayoutVersion) {
  // The order of the source file is nearly the order of use, which suits reading from a disk.
  std::map<std::pair<int64_t, uint64_t>, std::vector<const Matrix*>> equals;
  for (const Matrix* matrix : matrices) {
    if (!offsets_.emplace(matrix, 0).second) continue;
    equals[{matrix->data.file_offset(), matrix->identity()}].push_back(matrix);
  }
  for (const auto& [order, same] : equals) {
    for (const Matrix* matrix : same) offsets_[matrix] = size_;
    places_.push_back({same.front(), size_});
    size_ += round_up(packed_bytes(*same.front()), kCacheLine);
    key_ = hash_number(order.second, key_);
  }
}

std::map<std::filesystem::path, uint64_t> PackingPlan::sources() const {
  std::map<const MappedFile*, uint64_t> files;
  for (const Place& place : places_) {
    if (const MappedFile* file = place.matrix->data.file()) files[file] = file->identity();
  }
  std::map<std::filesystem::path, uint64_t> paths;
  for (const auto& [file, identity] : files) {
    std::error_code ignored;
    paths[std::filesystem::weakly_canonical(file->path(), ignored)] = identity;
  }
  return paths;
}

void PackingPlan::for_each_chunk(std::string_view name, ThreadPool& pool, const Monitor& monitor,
                                 FunctionRef<void(int64_t, int64_t, int)> task) const {
  const int64_t batch = std::max(32, 4 * pool.size()) * kChunkBytes;
  for (int64_t done = 0; done < size_; done += batch) {
    monitor.report({name, done, size_, true});
    pool.run_ranges(
        std::min(batch, size_ - done), kChunkBytes,
        [&](int64_t begin, int64_t end, int thread) { task(done + begin, end - begin, thread); });
  }
  monitor.report({name, size_, size_, true});
}

void PackingPlan::pack_chunk(int64_t offset, int64_t bytes, std::byte* scratch,
                             std::byte* out) const {
  auto place = std::ranges::upper_bound(places_, offset, {}, &Place::offset) - 1;
  for (; place != places_.end() && place->offset < offset + bytes; ++place) {
    const Matrix& matrix = *place->matrix;
    const int64_t panel_bytes = panel_format(matrix).panel_bytes;
    const int64_t start = place->offset - offset;
    const int64_t first = std::max<int64_t>(-start, 0) / panel_bytes;
    const int64_t end = std::min(panel_count(matrix.rows), ceil_div(bytes - start, panel_bytes));
    pack_panels(matrix, first, end - first, scratch, out + start + first * panel_bytes);
    release_panels(matrix, first, end - first);
    std::fill_n(out + start + end * panel_bytes, kGapBytes, std::byte{});
  }
}

void PackingPlan::pack(ThreadPool& pool, const Monitor& monitor,
                       FunctionRef<void(int64_t, std::span<const std::byte>)> take) const {
  int64_t margin = 0;
  int64_t scratch_bytes = 0;
  for (const Place& place : places_) {
    const int64_t panel_bytes = panel_format(*place.matrix).panel_bytes;
    margin = std::max(margin, round_up(panel_bytes, kCacheLine) + kGapBytes);
    scratch_bytes = std::max(scratch_bytes, pack_scratch_bytes(*place.matrix));
  }
  std::vector<AlignedBuffer> buffers(pool.size());
  for_each_chunk("Packing weights", pool, monitor, [&](int64_t offset, int64_t bytes, int thread) {
    AlignedBuffer& buffer = buffers[thread];
    buffer.ensure(scratch_bytes + 2 * margin + bytes);
    std::byte* chunk = buffer.data() + scratch_bytes + margin;
    pack_chunk(offset, bytes, buffer.data(), chunk);
    take(offset, std::span(chunk, bytes));
  });
  for (const Place& place : places_) {
    place.matrix->release();
    // A failing disk leaves the file's identity as it was, so the zeros would be cached for good.
    const MappedFile* file = place.matrix->data.file();
    if (file != nullptr && file->has_lost_pages()) throw file->changed();
  }
}

}  // namespace minnow::cpu
