#include "backends/cpu/linear/weight_cache.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <optional>
#include <string>

#include "backends/cpu/linear/packed_files.h"
#include "backends/cpu/linear/panels.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/mapped_file.h"
#include "base/memory.h"

// KEY.packed is [panels][sources][Footer]. KEY.stamp holds the identity that it had when it was
// last known to be whole, so an untouched file is trusted unread and any other is checked in full.
// There are no locks: equal keys mean equal bytes, so it does not matter whose rename comes last.

namespace minnow::cpu {
namespace {

namespace fs = std::filesystem;

constexpr std::array<char, 8> kMagic{'M', 'N', 'W', 'P', 'A', 'C', 'K', '1'};
constexpr const char* kPackedExtension = ".packed";
constexpr const char* kStampExtension = ".stamp";

struct Footer {
  uint64_t checksum = 0;  // Of the sources and the members below.
  uint64_t key = 0;
  uint64_t panels_checksum = 0;
  int64_t panels_bytes = 0;
  uint64_t layout = kPanelLayoutVersion;
  std::array<char, 8> magic = kMagic;
};

struct Description {
  Footer footer;
  std::string sources;  // For each, its identity in eight bytes, its path and a null.

  [[nodiscard]] uint64_t checksum() const {
    return hash_bytes(std::as_bytes(std::span(&footer, 1)).subspan(sizeof footer.checksum),
                      hash_text(sources));
  }
};

std::string encode_sources(const Packable& plan) {
  std::string encoded;
  for (const auto& [path, identity] : plan.sources()) {
    encoded.append(reinterpret_cast<const char*>(&identity), sizeof identity);
    encoded.append(path.string()).push_back('\0');
  }
  return encoded;
}

// Throws kNotFound if one has gone.
bool sources_are_unchanged(std::string_view encoded) {
  for (uint64_t identity = 0; encoded.size() > sizeof identity;) {
    std::memcpy(&identity, encoded.data(), sizeof identity);
    encoded.remove_prefix(sizeof identity);
    const std::string_view path = encoded.substr(0, encoded.find('\0'));
    if (MappedFile::open(path)->identity() != identity) return false;
    encoded.remove_prefix(std::min(path.size() + 1, encoded.size()));
  }
  return true;
}

std::optional<Description> describe(const MappedFile& file) {
  constexpr int64_t kMaxSourcesBytes = 16 << 20;
  Description found;
  const int64_t end = file.size() - static_cast<int64_t>(sizeof found.footer);
  if (end < 0) return std::nullopt;
  file.read(end, std::as_writable_bytes(std::span(&found.footer, 1)));
  const int64_t start = found.footer.panels_bytes;
  if (found.footer.magic != kMagic || start < 0 || start > end || end - start > kMaxSourcesBytes) {
    return std::nullopt;
  }
  found.sources.resize(end - start);
  file.read(start, std::as_writable_bytes(std::span(found.sources)));
  if (found.checksum() != found.footer.checksum) return std::nullopt;
  return found;
}

fs::path stamp_path(fs::path packed) { return packed.replace_extension(kStampExtension); }

std::string stamp_of(const MappedFile& file) { return fmt::format("1 {:016x}\n", file.identity()); }

bool is_stamped(const MappedFile& file) {
  const fs::path path = stamp_path(file.path());
  const std::string expected = stamp_of(file);
  std::error_code error;
  return fs::file_size(path, error) == expected.size() && read_file(path) == expected;
}

// Returns false if the stamp could not be written, which only costs the next start a check.
bool stamp(const MappedFile& file) {
  try {
    write_file(stamp_path(file.path()), stamp_of(file), FileAccess::kOwnerOnly);
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Trouble with the cache's own files, as against a damaged model or an interruption.
bool is_file_error(const Error& error) {
  return error.code() == ErrorCode::kIo || error.code() == ErrorCode::kNotFound;
}

uint64_t checksum_panels(const MappedFile& file, const Packable& plan, ThreadPool& pool,
                         const Monitor& monitor) {
  std::atomic<uint64_t> sum{0};
  plan.for_each_chunk("Checking packed weights", pool, monitor,
                      [&](int64_t offset, int64_t bytes, int /*thread*/) {
                        sum += hash_bytes(file.bytes().subspan(offset, bytes), offset);
                      });
  return sum;
}

// Null unless the file is there and whole.
std::shared_ptr<const MappedFile> open_whole(const fs::path& path, Packable& plan, ThreadPool& pool,
                                             const Monitor& monitor) {
  try {
    auto file = MappedFile::open(path);
    const auto found = describe(*file);
    if (found && found->footer.key == plan.key() && plan.read_narrowings(file->bytes()) &&
        found->footer.panels_bytes == plan.size()) {
      if (is_stamped(*file)) return file;
      if (checksum_panels(*file, plan, pool, monitor) == found->footer.panels_checksum) {
        stamp(*file);
        return file;
      }
    }
    monitor.warn(fmt::format("{} is damaged; packing the weights again", path.string()));
  } catch (const Error& error) {
    if (!is_file_error(error)) throw;
  }
  return nullptr;
}

bool is_obsolete(const fs::path& packed) {
  try {
    const auto found = describe(*MappedFile::open(packed));
    return !found || found->footer.layout < kPanelLayoutVersion ||
           !sources_are_unchanged(found->sources);
  } catch (const Error& error) {
    return error.code() == ErrorCode::kNotFound;
  }
}

// Only names that this file gives out, whatever else the folder holds.
bool is_cache_file(const fs::path& path) {
  const std::string stem = path.stem().string();
  return path.extension() == kPackedExtension && stem.size() == 16 &&
         stem.find_first_not_of("0123456789abcdef") == std::string::npos;
}

// A process that has such a file mapped keeps its contents.
void remove_obsolete(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (!is_cache_file(entry->path()) || !is_obsolete(entry->path())) continue;
    os::remove(stamp_path(entry->path()), ignored);
    os::remove(entry->path(), ignored);
  }
}

void require_space(const fs::path& folder, int64_t bytes) {
  std::error_code error;
  const uintmax_t available = fs::space(folder, error).available;
  if (!error && available < static_cast<uintmax_t>(bytes)) {
    throw Error(ErrorCode::kIo, "{}: {} MB are needed but only {} MB are free", folder.string(),
                (bytes >> 20) + 1, available >> 20);
  }
}

std::shared_ptr<const MappedFile> write_cache(const fs::path& path, Packable& plan,
                                              ThreadPool& pool, const Monitor& monitor) {
  make_folders(path.parent_path());
  std::error_code ignored;
  os::remove(path, ignored);
  remove_obsolete(path.parent_path());
  // First, since it frees the space that a killed writer took. The weights may be private.
  AtomicFile out(path, FileAccess::kOwnerOnly);
  plan.choose_narrowings(pool, monitor);
  require_space(path.parent_path(), plan.size());

  std::atomic<uint64_t> sum{0};
  plan.pack(pool, monitor, [&](int64_t offset, std::span<const std::byte> chunk) {
    sum += hash_bytes(chunk, offset);
    out.write_at(offset, chunk);
  });
  Description description{{0, plan.key(), sum, plan.size()}, encode_sources(plan)};
  description.footer.checksum = description.checksum();
  out.write_at(plan.size(), std::as_bytes(std::span(description.sources)));
  out.write_at(plan.size() + std::ssize(description.sources),
               std::as_bytes(std::span(&description.footer, 1)));
  out.commit();

  // Dated back, so that even a write within the same tick of the file system's clock shows.
  fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::seconds(10), ignored);
  auto file = MappedFile::open(path);
  stamp(*file);
  return file;
}

std::shared_ptr<const std::byte> pack_in_memory(PackingPlan& plan, ThreadPool& pool,
                                                const Monitor& monitor) {
  plan.choose_narrowings(pool, monitor);
  const auto buffer = std::make_shared<AlignedBuffer>(plan.size());
  prefer_huge_pages(buffer->data(), plan.size());
  plan.pack(pool, monitor, [&](int64_t offset, std::span<const std::byte> chunk) {
    std::memcpy(buffer->data() + offset, chunk.data(), chunk.size());
  });
  return {buffer, buffer->data()};
}

}  // namespace

std::optional<PackedFile> inspect_packed_file(const fs::path& path) {
  if (!is_cache_file(path)) return std::nullopt;
  PackedFile file{.stamp = stamp_path(path)};
  if (is_obsolete(path)) return file;
  const auto found = describe(*MappedFile::open(path));
  if (found && found->sources.size() > sizeof(uint64_t)) {
    file.source = &found->sources[sizeof(uint64_t)];
  }
  return file;
}

std::shared_ptr<const MappedFile> open_packed(Packable& plan, const fs::path& folder,
                                              ThreadPool& pool, const Monitor& monitor,
                                              std::string_view otherwise) {
  if (folder.empty() || plan.sources().empty()) return nullptr;
  const fs::path path = folder / fmt::format("{:016x}{}", plan.key(), kPackedExtension);
  // The folder, and not each file, so that what is already in it becomes private too.
  std::error_code ignored;
  fs::permissions(folder, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                  ignored);
  try {
    auto file = open_whole(path, plan, pool, monitor);
    if (!file) file = write_cache(path, plan, pool, monitor);
    if (file->size() < plan.size()) throw Error(ErrorCode::kIo, "{}: cut short", path.string());
    return file;
  } catch (const Error& error) {
    if (!is_file_error(error)) throw;
    monitor.warn(
        fmt::format("cannot keep the packed weights, so {} (set MINNOW_HOME to another folder): {}",
                    otherwise, error.what()));
  }
  return nullptr;
}

std::shared_ptr<const std::byte> map_packed(PackingPlan& plan, const fs::path& folder,
                                            ThreadPool& pool, const Monitor& monitor,
                                            std::string_view otherwise) {
  const auto file = open_packed(plan, folder, pool, monitor, otherwise);
  if (!file) return nullptr;
  prefer_huge_pages(file->bytes().data(), plan.size());
  return {file, file->bytes().data()};
}

std::shared_ptr<const std::byte> load_packed(PackingPlan& plan, const fs::path& folder,
                                             ThreadPool& pool, const Monitor& monitor) {
  auto mapped = map_packed(plan, folder, pool, monitor, "every start will pack them in memory");
  return mapped ? std::move(mapped) : pack_in_memory(plan, pool, monitor);
}

}  // namespace minnow::cpu
