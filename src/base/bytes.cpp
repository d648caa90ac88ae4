#include "base/bytes.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/mapped_file.h"

namespace minnow {

Bytes::Bytes(std::shared_ptr<const MappedFile> file) : span_(file->bytes()), file_(file.get()) {
  owner_ = std::move(file);
}

Bytes Bytes::slice(int64_t offset, int64_t size) const {
  if (offset < 0 || size < 0 || offset > this->size() || size > this->size() - offset) {
    const std::string where = file_ != nullptr ? file_->path().string() : "data";
    throw Error(ErrorCode::kBadModel,
                "{}: {} bytes are needed at offset {}, but there are only {}; it is truncated or "
                "damaged",
                where, size, offset, this->size());
  }
  Bytes part = *this;
  part.span_ = span_.subspan(offset, size);
  return part;
}

int64_t Bytes::file_offset() const { return file_ != nullptr ? data() - file_->bytes().data() : 0; }

void Bytes::read(int64_t offset, std::span<std::byte> out) const {
  MINNOW_ASSERT(offset >= 0 && offset + std::ssize(out) <= size());
  if (file_ != nullptr) {
    file_->read(file_offset() + offset, out);
  } else {
    std::copy_n(data() + offset, out.size(), out.data());
  }
}

void Bytes::release() const {
  if (file_ != nullptr) file_->release(span_);
}

uint64_t Bytes::identity() const {
  if (file_ == nullptr) return hash_bytes(span_);
  return hash_number(file_offset(), hash_number(size(), file_->identity()));
}

}  // namespace minnow
