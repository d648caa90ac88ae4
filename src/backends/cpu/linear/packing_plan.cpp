#include "backends/cpu/linear/packing_plan.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/linear/narrow_headers.h"
#include "base/checked.h"
#include "base/hash.h"
#include "base/mapped_file.h"
#include "base/memory.h"

namespace minnow::cpu {
namespace {

// No more than this lies between two matrices.
constexpr int64_t kGapBytes = kCacheLine;

// The blocks whose errors one task measures.
constexpr int64_t kBlocksPerCheck = 16 << 10;

// Whether it is smaller than every more exact form. With one or two blocks in a row, the lead of
// words costs as much as they save.
bool saves_bytes(const Matrix& matrix, Narrowing narrowing) {
  // Groups have narrow scales already, and those are kept as they are.
  if (matrix.quantisation.groups != nullptr) return false;
  const int64_t bytes = packed_bytes(matrix, narrowing);
  if (narrowing == Narrowing::kWords && bytes >= packed_bytes(matrix, Narrowing::kHalves)) {
    return false;
  }
  return bytes < packed_bytes(matrix);
}

bool has_small_errors(const Matrix& matrix, Narrowing narrowing, ThreadPool& pool) {
  const int64_t grain = ceil_div(kBlocksPerCheck, matrix.blocks_per_row());
  std::vector<HeaderErrors> runs(ceil_div(matrix.rows, grain));
  pool.run_ranges(matrix.rows, grain, [&](int64_t begin, int64_t end, int /*thread*/) {
    HeaderNarrower narrower(matrix, panel_format(matrix, narrowing));
    HeaderErrors errors;
    for (int64_t row = begin; row < end && !errors.has_large; ++row) {
      errors.add(narrower.measure(row));
    }
    runs[begin / grain] = errors;
  });
  // In order, so that the choice does not depend on the threads.
  HeaderErrors all;
  for (const HeaderErrors& run : runs) all.add(run);
  return all.are_small();
}

Narrowing best_narrowing(const Matrix& matrix, ThreadPool& pool) {
  for (const Narrowing narrowing : {Narrowing::kWords, Narrowing::kHalves}) {
    if (saves_bytes(matrix, narrowing) && has_small_errors(matrix, narrowing, pool)) {
      return narrowing;
    }
  }
  return Narrowing::kNone;
}

}  // namespace

PackingPlan::PackingPlan(std::span<const Matrix* const> matrices, bool narrows)
    : key_(kPanelLayoutVersion) {
  // The order of the source file is nearly the order of use, which suits reading from a disk.
  std::map<std::pair<int64_t, uint64_t>, std::vector<const Matrix*>> equals;
  for (const Matrix* matrix : matrices) {
    if (!indexes_.emplace(matrix, 0).second) continue;
    equals[{matrix->data.file_offset(), matrix->identity()}].push_back(matrix);
  }
  for (const auto& [order, same] : equals) {
    for (const Matrix* matrix : same) indexes_[matrix] = places_.size();
    places_.push_back({same.front()});
    key_ = hash_number(order.second, key_);
  }
  if (narrows && std::ranges::any_of(places_, [](const Place& place) {
        return saves_bytes(*place.matrix, Narrowing::kWords) ||
               saves_bytes(*place.matrix, Narrowing::kHalves);
      })) {
    table_bytes_ = round_up(std::ssize(places_), kCacheLine);
    key_ = hash_number(table_bytes_, key_);
  }
  assign_offsets();
}

void PackingPlan::assign_offsets() {
  size_ = table_bytes_;
  for (Place& place : places_) {
    place.offset = size_;
    size_ += round_up(packed_bytes(*place.matrix, place.narrowing), kCacheLine);
  }
}

void PackingPlan::choose_narrowings(ThreadPool& pool, const Monitor& monitor) {
  if (table_bytes_ == 0) return;
  Progress progress{"Checking scales", 0, 0, true};
  for (const Place& place : places_) progress.total += place.matrix->quantisation.scales.size();
  for (Place& place : places_) {
    const Bytes& scales = place.matrix->quantisation.scales;
    if (progress.done < progress.total) monitor.report(progress);
    place.narrowing = best_narrowing(*place.matrix, pool);
    scales.release();
    progress.done += scales.size();
  }
  monitor.report(progress);
  assign_offsets();
}

bool PackingPlan::read_narrowings(std::span<const std::byte> packed) {
  if (table_bytes_ == 0) return true;
  if (std::ssize(packed) < table_bytes_) return false;
  for (size_t index = 0; index < places_.size(); ++index) {
    const auto narrowing = static_cast<Narrowing>(packed[index]);
    if (narrowing > Narrowing::kWords) return false;
    if (narrowing != Narrowing::kNone && !saves_bytes(*places_[index].matrix, narrowing)) {
      return false;
    }
    places_[index].narrowing = narrowing;
  }
  assign_offsets();
  return true;
}

std::vector<const Matrix*> PackingPlan::matrices() const {
  std::vector<const Matrix*> found(places_.size());
  std::ranges::transform(places_, found.begin(), &Place::matrix);
  return found;
}

void PackingPlan::pack_chunk(int64_t offset, int64_t bytes, std::byte* scratch,
                             std::byte* out) const {
  for (int64_t at = offset; at < std::min(table_bytes_, offset + bytes); ++at) {
    out[at - offset] =
        at < std::ssize(places_) ? static_cast<std::byte>(places_[at].narrowing) : std::byte{};
  }
  auto place = std::ranges::upper_bound(places_, offset, {}, &Place::offset);
  if (place != places_.begin()) --place;
  for (; place != places_.end() && place->offset < offset + bytes; ++place) {
    const Matrix& matrix = *place->matrix;
    const int64_t panel_bytes = panel_format(matrix, place->narrowing).panel_bytes;
    const int64_t start = place->offset - offset;
    const int64_t first = std::max<int64_t>(-start, 0) / panel_bytes;
    const int64_t end = std::min(panel_count(matrix.rows), ceil_div(bytes - start, panel_bytes));
    pack_panels(matrix, first, end - first, scratch, out + start + first * panel_bytes,
                place->narrowing);
    release_panels(matrix, first, end - first);
    std::fill_n(out + start + end * panel_bytes, kGapBytes, std::byte{});
  }
}

void PackingPlan::pack(ThreadPool& pool, const Monitor& monitor,
                       FunctionRef<void(int64_t, std::span<const std::byte>)> take) const {
  int64_t margin = 0;
  int64_t scratch_bytes = 0;
  for (const Place& place : places_) {
    const int64_t panel_bytes = panel_format(*place.matrix, place.narrowing).panel_bytes;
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
  release_sources();
}

}  // namespace minnow::cpu
