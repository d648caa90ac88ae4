#include "hub/partial_blob.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "base/files.h"
#include "hub/cache.h"

namespace minnow::hub {

PartialBlob::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

PartialBlob::PartialBlob(std::filesystem::path path, RemoteFile file, const Monitor& monitor)
    : path_(std::move(path)),
      file_(std::move(file)),
      descriptor_{open(path_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666)},
      digest_(file_) {
  if (descriptor_.number < 0) throw file_error(path_, "create");
  size_ = size_on_disk(path_);
  if (size_ > file_.size) restart();
  if (size_ > 0) digest_.add_file(path_, monitor);
}

void PartialBlob::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_.number, bytes.data(), bytes.size(), size_);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) {
      throw Error(ErrorCode::kIo,
                  "{}; free some space or move the cache with HF_HOME, then run the command again "
                  "to resume",
                  file_error(path_, "write").what());
    }
    digest_.add(bytes.substr(0, written));
    bytes.remove_prefix(written);
    size_ += written;
  }
}

void PartialBlob::restart() {
  if (ftruncate(descriptor_.number, 0) != 0) throw file_error(path_, "empty");
  digest_ = Digest(file_);
  size_ = 0;
}

bool PartialBlob::finish(const std::filesystem::path& blob) {
  if (size_ != file_.size || !digest_.matches()) {
    restart();
    return false;
  }
  if (fsync(descriptor_.number) != 0) throw file_error(path_, "write");
  if (std::rename(path_.c_str(), blob.c_str()) != 0) throw file_error(blob, "create");
  return true;
}

}  // namespace minnow::hub
