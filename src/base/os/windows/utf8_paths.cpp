// The libstdc++ of g++ 12.2 writes a path as UTF-8, but reads one through the C library's mbrtowc,
// which on Windows knows no UTF-8. The linker's --wrap sends its calls here instead.

#include <cstring>
#include <cwchar>

#include "base/utf8.h"

// A character beyond 16 bits takes two calls. The first consumes all but its last byte, and leaves
// the second surrogate in `state`.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker chooses the name.
extern "C" size_t __wrap_mbrtowc(wchar_t* out, const char* text, size_t size, mbstate_t* state) {
  if (text == nullptr) return 0;
  if (size == 0) return static_cast<size_t>(-2);
  wchar_t unit = 0;
  wchar_t next_unit = 0;
  size_t used = 1;
  if (state != nullptr) std::memcpy(&unit, state, sizeof unit);
  if (unit == 0) {
    const minnow::Utf8Char first = minnow::first_char({text, size});
    const bool is_pair = first.code > 0xFFFF;
    unit = static_cast<wchar_t>(is_pair ? 0xD800 + ((first.code - 0x10000) >> 10) : first.code);
    if (is_pair) next_unit = static_cast<wchar_t>(0xDC00 + (first.code & 0x3FF));
    used = is_pair ? first.bytes - 1 : first.bytes;
  }
  if (state != nullptr) std::memcpy(state, &next_unit, sizeof next_unit);
  if (out != nullptr) *out = unit;
  return unit == 0 ? 0 : used;
}
