#include "hub/digest.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/mapped_file.h"

namespace minnow::hub {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;
constexpr int64_t kReportedBytes = 64 << 20;

void check(bool succeeded) {
  if (!succeeded) throw Error(ErrorCode::kInternal, "OpenSSL cannot compute a hash");
}

}  // namespace

Digest::Digest(const RemoteFile& file)
    : task_("Checking " + file.path),
      expected_(file.sha256.empty() ? file.git_sha1 : file.sha256),
      context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const bool git = file.sha256.empty();
  check(context_ &&
        EVP_DigestInit_ex(context_.get(), git ? EVP_sha1() : EVP_sha256(), nullptr) == 1);
  if (git) add(fmt::format("blob {}", file.size) + '\0');
}

void Digest::add(std::string_view bytes) {
  check(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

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

bool Digest::matches() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> hash{};
  unsigned size = 0;
  check(EVP_DigestFinal_ex(context_.get(), hash.data(), &size) == 1);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", hash[i]);
  return hex == expected_;
}

}  // namespace minnow::hub
