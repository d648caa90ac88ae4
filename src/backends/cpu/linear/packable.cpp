#include "backends/cpu/linear/packable.h"

#include <algorithm>

#include "base/mapped_file.h"

namespace minnow::cpu {

std::map<std::filesystem::path, uint64_t> Packable::sources() const {
  std::map<const MappedFile*, uint64_t> files;
  for (const Matrix* matrix : matrices()) {
    if (const MappedFile* file = matrix->data.file()) files[file] = file->identity();
  }
  std::map<std::filesystem::path, uint64_t> paths;
  for (const auto& [file, identity] : files) {
    std::error_code ignored;
    paths[std::filesystem::weakly_canonical(file->path(), ignored)] = identity;
  }
  return paths;
}

void Packable::for_each_chunk(std::string_view name, ThreadPool& pool, const Monitor& monitor,
                              FunctionRef<void(int64_t, int64_t, int)> task) const {
  const int64_t batch = std::max(32, 4 * pool.size()) * kChunkBytes;
  for (int64_t done = 0; done < size(); done += batch) {
    monitor.report({name, done, size(), true});
    pool.run_ranges(
        std::min(batch, size() - done), kChunkBytes,
        [&](int64_t begin, int64_t end, int thread) { task(done + begin, end - begin, thread); });
  }
  monitor.report({name, size(), size(), true});
}

void Packable::release_sources() const {
  for (const Matrix* matrix : matrices()) {
    matrix->release();
    // A failing disk leaves the file's identity as it was, so the zeros would be cached for good.
    const MappedFile* file = matrix->data.file();
    if (file != nullptr && file->has_lost_pages()) throw file->changed();
  }
}

}  // namespace minnow::cpu
