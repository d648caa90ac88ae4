#include "text/jinja/text.h"

#include <algorithm>

#include "text/jinja/limits.h"

namespace minnow::text::jinja {
namespace {

void check_size(size_t bytes) {
  if (bytes > kMaxTextBytes) fail("a text is longer than {} MiB", kMaxTextBytes >> 20);
}

void append_run(MarkedText& target, std::string_view run, bool literal) {
  if (run.empty()) return;
  const size_t begin = target.text.size();
  const size_t end = begin + run.size();
  check_size(end);
  StepBudget::spend_bytes(run.size());
  target.text += run;
  if (!literal) return;
  if (!target.literal.empty() && target.literal.back().end == begin) {
    target.literal.back().end = end;
  } else {
    target.literal.push_back({begin, end});
  }
}

void append_text(MarkedText& target, const Text& text) {
  text.for_each_run([&](std::string_view run, bool literal) { append_run(target, run, literal); });
}

MarkedText single_run(std::string_view text, bool literal) {
  MarkedText result;
  append_run(result, text, literal);
  return result;
}

}  // namespace

Text::Text(std::string_view text, bool literal) : Text(single_run(text, literal)) {}

Text::Text(MarkedText text) : buffer_(std::make_shared<Buffer>(Buffer{std::move(text)})) {
  check_size(buffer_->contents.text.size());
  StepBudget::spend_bytes(sizeof(Buffer));
  end_ = static_cast<uint32_t>(buffer_->contents.text.size());
}

std::string_view Text::view() const {
  return buffer_ ? std::string_view(buffer_->contents.text).substr(begin_, size()) : "";
}

Text Text::part(size_t begin, size_t end) const {
  MINNOW_ASSERT(begin <= end && end <= size());
  Text result = *this;
  result.begin_ = begin_ + static_cast<uint32_t>(begin);
  result.end_ = begin_ + static_cast<uint32_t>(end);
  return result;
}

void Text::for_each_run(FunctionRef<void(std::string_view, bool)> visit) const {
  if (empty()) return;
  const std::string_view bytes = buffer_->contents.text;
  const auto& ranges = buffer_->contents.literal;
  size_t at = begin_;
  const auto advance = [&](size_t limit, bool literal) {
    const size_t end = std::min<size_t>(limit, end_);
    if (end <= at) return;
    visit(bytes.substr(at, end - at), literal);
    at = end;
  };
  auto range = std::partition_point(ranges.begin(), ranges.end(),
                                    [&](const ByteRange& r) { return r.end <= begin_; });
  for (; range != ranges.end() && at < end_; ++range) {
    advance(range->begin, false);
    advance(range->end, true);
  }
  advance(end_, false);
}

Text Text::operator+(const Text& tail) const {
  if (empty()) return tail;
  if (tail.empty()) return *this;
  Text sum = *this;
  if (!buffer_->growable || end_ != buffer_->contents.text.size() || buffer_ == tail.buffer_) {
    sum = Text(MarkedText{});
    sum.buffer_->growable = true;
    append_text(sum.buffer_->contents, *this);
  }
  append_text(sum.buffer_->contents, tail);
  sum.end_ = static_cast<uint32_t>(sum.buffer_->contents.text.size());
  return sum;
}

void TextBuilder::append(std::string_view piece, bool literal) {
  append_run(contents_, piece, literal);
}

void TextBuilder::append(const Text& piece) { append_text(contents_, piece); }

}  // namespace minnow::text::jinja
