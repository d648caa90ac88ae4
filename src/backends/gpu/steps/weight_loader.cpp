#include "backends/gpu/steps/weight_loader.h"

#include <algorithm>

#include "backends/cpu/linear/weight_cache.h"
#include "base/hash.h"
#include "base/memory_claims.h"

namespace minnow::gpu {
namespace {

// The largest page of any system, so that a driver can borrow each chunk by itself.
constexpr int64_t kChunkAlignment = 16 << 10;
// In the batch, in the driver's staging memory and in the buffer.
constexpr int64_t kCopiesInUpload = 3;

int64_t stored_size(const Weights::Chunk& chunk) { return round_up(chunk.bytes, kChunkAlignment); }

// Every chunk of a program, one after another.
class PackedChunks final : public cpu::Packable {
 public:
  explicit PackedChunks(std::span<const std::shared_ptr<Weights>> all) : all_(all) {
    for (const auto& weights : all) {
      for (const Weights::Chunk& chunk : weights->chunks()) {
        size_ += stored_size(chunk);
        key_ = hash_number(chunk.key, key_);
      }
    }
  }

  [[nodiscard]] int64_t size() const override { return size_; }
  [[nodiscard]] uint64_t key() const override { return key_; }

  [[nodiscard]] std::vector<const Matrix*> matrices() const override {
    std::vector<const Matrix*> found;
    for (const auto& weights : all_) {
      for (const Projection* part : weights->parts()) found.push_back(part->weight.get());
    }
    return found;
  }

  void pack(ThreadPool& pool, const Monitor& monitor, Take take) const override {
    int64_t given = 0;
    std::vector<std::byte> waiting;
    const auto give = [&](int64_t bytes) {
      pool.run_ranges(bytes, kChunkBytes, [&](int64_t begin, int64_t end, int /*thread*/) {
        take(given + begin, std::span(waiting).subspan(begin, end - begin));
      });
      waiting.erase(waiting.begin(), waiting.begin() + bytes);
      given += bytes;
      monitor.report({"Packing weights", given, size_, true});
    };
    for (const auto& weights : all_) {
      for (const Weights::Chunk& chunk : weights->chunks()) {
        waiting.resize(waiting.size() + stored_size(chunk));
        weights->pack(chunk, pool, std::span(waiting).last(stored_size(chunk)).data());
        give(std::ssize(waiting) / kChunkBytes * kChunkBytes);
      }
    }
    give(std::ssize(waiting));
    release_sources();
  }

 private:
  std::span<const std::shared_ptr<Weights>> all_;
  int64_t size_ = 0;
  uint64_t key_ = 0;
};

// `file` is null if the weights are packed at every start.
BufferPtr load_chunk(const Weights& weights, const Weights::Chunk& chunk,
                     const std::shared_ptr<const MappedFile>& file, int64_t offset,
                     LaunchList& list) {
  Device& device = list.device();
  if (file && device.variants.mapped_weights) {
    BufferPtr borrowed = device.borrow(file->bytes().subspan(offset, stored_size(chunk)), file);
    if (borrowed) return borrowed;
  }
  // A driver that takes the host's memory grants more than there is, and the process is killed
  // later. Each chunk asks by itself, since some devices have a part that the host does not count.
  if (device.shares_memory()) require_memory(chunk.bytes * kCopiesInUpload, "loading the weights");
  if (!file) return weights.upload(chunk, list);
  BufferPtr buffer = device.allocate(chunk.bytes);
  file->read(offset, list.upload(buffer, chunk.bytes));
  return buffer;
}

}  // namespace

std::shared_ptr<const Weights> WeightLoader::add(WeightGroup group) {
  all_.push_back(std::make_shared<Weights>(std::move(group.parts), group.order, device_));
  all_.back()->make_keys();
  return all_.back();
}

void WeightLoader::load(LaunchList& list) {
  Progress progress{.task = "Uploading weights", .in_bytes = true};
  for (const auto& weights : all_) {
    for (Weights::Chunk& chunk : weights->chunks()) {
      if (options_.stream_weights) chunk.kept = device_.kept_weights().place_of(chunk.key);
      progress.total += chunk.bytes;
    }
  }
  if (options_.stream_weights || all_.empty()) return;
  // Some drivers grant more than there is, and fail only at a later launch.
  const int64_t room = device_.untaken_bytes() + device_.kept_weights().bytes();
  if (progress.total > room) {
    throw Error(ErrorCode::kOutOfMemory,
                "the weights take {} MB on {}, where {} MB are free; use the CPU",
                ceil_div(progress.total, 1'000'000), device_.info().name, room / 1'000'000);
  }

  ThreadPool packers(device_.workers().size());
  PackedChunks packed(all_);
  const auto file = cpu::open_packed(packed, options_.cache_dir, packers, options_.monitor,
                                     "every start will pack them again");
  int64_t offset = 0;
  for (const auto& weights : all_) {
    for (Weights::Chunk& chunk : weights->chunks()) {
      chunk.buffer = load_chunk(*weights, chunk, file, offset, list);
      list.submit_if_large();
      offset += stored_size(chunk);
      progress.done += chunk.bytes;
      options_.monitor.report(progress);
    }
  }
}

}  // namespace minnow::gpu
