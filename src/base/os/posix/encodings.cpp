#include "base/os/encodings.h"

#include <iconv.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>

namespace minnow::os {

std::optional<Converted> to_utf8(std::span<char> bytes, const std::string& encoding) {
  iconv_t opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(opened) == -1) return std::nullopt;
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter(opened,
                                                                                    &iconv_close);
  std::string text;
  std::array<char, 1 << 14> chunk{};
  char* next = bytes.data();
  size_t left = bytes.size();
  // A last call with no input releases a letter that was held back for an accent to follow.
  for (bool last = false; !last;) {
    last = left == 0;
    char* end = chunk.data();
    size_t room = chunk.size();
    const bool stopped = iconv(opened, last ? nullptr : &next, &left, &end, &room) == SIZE_MAX;
    const bool failed = stopped && errno != E2BIG && !last;
    text.append(chunk.data(), end);
    if (failed) break;
  }
  return Converted{std::move(text), bytes.size() - left};
}

}  // namespace minnow::os
