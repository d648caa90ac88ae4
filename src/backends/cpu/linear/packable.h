#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "base/monitor.h"
#include "base/thread_pool.h"
#include "graph/matrix.h"

namespace minnow::cpu {

/// A run of bytes that is made from some matrices, and that the weight cache can keep.
class Packable {
 public:
  /// Writing in pieces of a huge page lets the system map the file with such pages.
  static constexpr int64_t kChunkBytes = 2 << 20;
  using Take = FunctionRef<void(int64_t offset, std::span<const std::byte> chunk)>;

  virtual ~Packable() = default;

  /// One whose layout depends on the weights settles it by the first, or from its bytes by the
  /// second, which returns false if they are damaged.
  virtual void choose_narrowings(ThreadPool& /*pool*/, const Monitor& /*monitor*/) {}
  [[nodiscard]] virtual bool read_narrowings(std::span<const std::byte> /*packed*/) { return true; }

  [[nodiscard]] virtual int64_t size() const = 0;
  /// Differs between runs whose bytes differ.
  [[nodiscard]] virtual uint64_t key() const = 0;
  [[nodiscard]] virtual std::vector<const Matrix*> matrices() const = 0;
  /// Packs everything, and gives each chunk to `take` on any of the pool's threads. The sources'
  /// pages are released as it goes.
  virtual void pack(ThreadPool& pool, const Monitor& monitor, Take take) const = 0;

  /// The files that the matrices lie in, each with its MappedFile::identity().
  [[nodiscard]] std::map<std::filesystem::path, uint64_t> sources() const;
  /// Calls `task(offset, bytes, thread)` for each chunk of size(), reporting progress as `name`.
  void for_each_chunk(std::string_view name, ThreadPool& pool, const Monitor& monitor,
                      FunctionRef<void(int64_t offset, int64_t bytes, int thread)> task) const;

 protected:
  /// For the end of pack(). Throws if a file could not be read.
  void release_sources() const;
};

}  // namespace minnow::cpu
