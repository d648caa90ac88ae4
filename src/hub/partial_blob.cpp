#include "hub/partial_blob.h"

#include <span>
#include <utility>

#include "base/files.h"
#include "hub/cache.h"

namespace minnow::hub {

PartialBlob::PartialBlob(std::filesystem::path path, RemoteFile file, const Monitor& monitor)
    : path_(std::move(path)),
      file_(std::move(file)),
      opened_(path_, os::File::Use::kUpdate),
      digest_(file_) {
  if (!opened_) throw file_error(path_, "create");
  size_ = size_on_disk(path_);
  if (size_ > file_.size) restart();
  if (size_ > 0) digest_.add_file(path_, monitor);
}

void PartialBlob::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const int64_t written = opened_.write_at(size_, std::as_bytes(std::span(bytes)));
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
  if (!opened_.make_empty()) throw file_error(path_, "empty");
  digest_ = Digest(file_);
  size_ = 0;
}

bool PartialBlob::finish(const std::filesystem::path& blob) {
  if (size_ != file_.size || !digest_.matches()) {
    restart();
    return false;
  }
  if (!opened_.flush()) throw file_error(path_, "write");
  move_file(path_, blob);
  return true;
}

}  // namespace minnow::hub
