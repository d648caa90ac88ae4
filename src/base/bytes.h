#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace minnow {

class MappedFile;

/// An immutable run of bytes that keeps its owner, a mapped file or a vector, alive. Copies are
/// cheap. The data need not be aligned.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::shared_ptr<const MappedFile> file);
  template <typename T>
  explicit Bytes(std::vector<T> values) {
    auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    span_ = std::as_bytes(std::span(*owner));
    owner_ = std::move(owner);
  }

  [[nodiscard]] const std::byte* data() const { return span_.data(); }
  [[nodiscard]] int64_t size() const { return static_cast<int64_t>(span_.size()); }
  [[nodiscard]] bool empty() const { return span_.empty(); }
  [[nodiscard]] std::span<const std::byte> span() const { return span_; }

  /// Throws kBadModel, with the file's name and both sizes, if the part does not lie inside.
  [[nodiscard]] Bytes slice(int64_t offset, int64_t size) const;

  /// The file that holds the bytes, or null; and their offset in it.
  [[nodiscard]] const MappedFile* file() const { return file_; }
  [[nodiscard]] int64_t file_offset() const;

  /// Copies bytes out. Those of a file do not become resident, which suits scattered look-ups.
  void read(int64_t offset, std::span<std::byte> out) const;

  /// Lets a file's pages leave memory; they come back when next touched.
  void release() const;

  /// Differs between different contents: a file's identity and the range, or else a hash.
  [[nodiscard]] uint64_t identity() const;

 private:
  std::span<const std::byte> span_;
  std::shared_ptr<const void> owner_;
  const MappedFile* file_ = nullptr;
};

}  // namespace minnow
