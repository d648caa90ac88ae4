#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "base/function_ref.h"
#include "text/marked_text.h"

namespace minnow::text::jinja {

/// An immutable UTF-8 string that remembers which of its bytes are literal: those that came from
/// the chat. It is a view of a shared buffer, so copies and parts cost nothing.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view text, bool literal = false);
  explicit Text(MarkedText text);

  /// Valid until the next concatenation.
  [[nodiscard]] std::string_view view() const;
  [[nodiscard]] size_t size() const { return end_ - begin_; }
  [[nodiscard]] bool empty() const { return begin_ == end_; }

  /// Offsets are in bytes.
  [[nodiscard]] Text part(size_t begin, size_t end) const;
  [[nodiscard]] Text from(size_t begin) const { return part(begin, size()); }

  /// Visits, in order, the pieces that are wholly literal or wholly not.
  void for_each_run(FunctionRef<void(std::string_view run, bool literal)> visit) const;

  /// Adding to the result of an earlier sum extends its buffer, so a template that gathers the
  /// prompt in a variable takes linear time.
  [[nodiscard]] Text operator+(const Text& tail) const;

 private:
  struct Buffer {
    MarkedText contents;
    bool growable = false;  // Never set for a template's constants, which threads share.
  };

  std::shared_ptr<Buffer> buffer_;
  uint32_t begin_ = 0;
  uint32_t end_ = 0;
};

/// Gathers pieces, within the limits on size and steps.
class TextBuilder {
 public:
  void append(std::string_view piece, bool literal = false);
  void append(const Text& piece);

  [[nodiscard]] Text finish() { return Text(std::move(contents_)); }
  [[nodiscard]] MarkedText release() { return std::move(contents_); }

 private:
  MarkedText contents_;
};

}  // namespace minnow::text::jinja
