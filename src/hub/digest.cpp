#include "hub/digest.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "base/mapped_file.h"

namespace minnow::hub {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;
constexpr int64_t kReportedBytes = 64 << 20;

}  // namespace

Digest::Digest(const RemoteFile& file)
    : task_("Checking " + file.path),
      expected_(file.sha256.empty() ? file.git_sha1 : file.sha256),
      hash_(file.sha256.empty() ? Sha::Kind::kSha1 : Sha::Kind::kSha256) {
  if (file.sha256.empty()) add(fmt::format("blob {}", file.size) + '\0');
}

void Digest::add(std::string_view bytes) { hash_.add(bytes); }

void Digest::add_file(const std::filesystem::path& path, const Monitor& monitor) {
  const auto file = MappedFile::open(path);
  std::string chunk;
  for (int64_t done = 0; done < file->size();) {
    check_cancel(monitor.cancel);
    chunk.resize(std::min(kChunkBytes, file->size() - done));
    file->read(done, std::as_writable_bytes(std::span(chunk)));
    add(chunk);
    done += std::ssize(chunk);
    if (file->size() >= kReportedBytes) monitor.report({task_, done, file->size(), true});
  }
}

bool Digest::matches() { return fmt::format("{:02x}", fmt::join(hash_.finish(), "")) == expected_; }

}  // namespace minnow::hub
