#include "text/tokenizer/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/unicode.h"

namespace minnow::text {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

using Context = Owned<pcre2_match_context>;

// What one search may take: enough for any pattern whose time is linear in the text.
constexpr uint64_t kSearchSteps = 1 << 20;
constexpr uint64_t kSearchStepsPerByte = 64;

Context limited_to(uint64_t steps) {
  Context context(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  if (!context) throw std::bad_alloc();
  pcre2_set_match_limit(context.get(), std::min<uint64_t>(steps, UINT32_MAX));
  return context;
}

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string reason(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// What the escape `letter` stands for, where PCRE2's own class differs from Oniguruma's: its \s
/// takes in U+180E, and its \w leaves out combining marks.
std::string_view class_members(char letter) {
  if (letter == 's' || letter == 'S') return R"(\t-\r\x{85}\p{Z})";
  if (letter == 'w' || letter == 'W') return R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc})";
  return {};
}

std::string to_pcre2(std::string_view pattern) {
  std::string out;
  bool in_class = false;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '\\' || at + 1 == pattern.size()) {
      if (pattern[at] == '[' || pattern[at] == ']') in_class = pattern[at] == '[';
      out += pattern[at];
      continue;
    }
    const char letter = pattern[++at];
    const std::string_view members = class_members(letter);
    const bool negated = letter < 'a';
    if (members.empty() || (in_class && negated)) {
      out += pattern.substr(at - 1, 2);
    } else {
      out += in_class ? std::string(members) : fmt::format("[{}{}]", negated ? "^" : "", members);
    }
  }
  return out;
}

}  // namespace

struct Regex::Compiled {
  Owned<pcre2_code> code{nullptr, pcre2_code_free};
  Context context = limited_to(kSearchSteps);

  /// The first match in `valid` at or after `from`; empty if there is none.
  std::string_view search(std::string_view valid, size_t from, pcre2_match_data* data) const {
    const auto match = [&](uint32_t options, const Context& limits) {
      return pcre2_match(code.get(), units(valid), valid.size(), from,
                         PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY | options, data, limits.get());
    };
    int result = match(0, context);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT || result == PCRE2_ERROR_MATCHLIMIT) {
      // A very long word. The interpreter keeps its stack on the heap.
      result = match(PCRE2_NO_JIT,
                     limited_to(kSearchSteps + kSearchStepsPerByte * (valid.size() - from)));
    }
    if (result == PCRE2_ERROR_NOMATCH) return {};
    if (result < 0) {
      throw Error(ErrorCode::kInvalidArgument, "the tokenizer cannot split this text: {}",
                  reason(result));
    }
    const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(data);
    return valid.substr(ends[0], ends[1] - ends[0]);
  }
};

Regex::Regex(std::string_view pattern) {
  auto compiled = std::make_shared<Compiled>();
  const std::string source = to_pcre2(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  compiled->code.reset(pcre2_compile(
      units(source), source.size(),
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr));
  if (!compiled->code) {
    throw Error(ErrorCode::kUnsupported, "cannot use the pattern {}: {}",
                repair_utf8(pattern.substr(0, 200)), reason(error));
  }

  // Where the system forbids generated code this fails, and the interpreter runs instead.
  pcre2_jit_compile(compiled->code.get(), PCRE2_JIT_COMPLETE);
  compiled_ = std::move(compiled);
}

void Regex::partition(std::string_view text,
                      FunctionRef<void(std::string_view, bool)> visit) const {
  const Owned<pcre2_match_data> data(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (!data) throw std::bad_alloc();
  size_t done = 0;
  for (size_t run = 0; run < text.size();) {
    const std::string_view valid = text.substr(run, valid_prefix(text.substr(run)));
    for (size_t from = 0; from < valid.size(); from = done - run) {
      const std::string_view match = compiled_->search(valid, from, data.get());
      if (match.empty()) break;
      const auto begin = static_cast<size_t>(match.data() - text.data());
      if (begin > done) visit(text.substr(done, begin - done), false);
      visit(match, true);
      done = begin + match.size();
    }
    run += valid.size() + 1;
  }
  if (done < text.size()) visit(text.substr(done), false);
}

std::string escape_regex(std::string_view text) {
  std::string pattern;
  for (const char byte : text) {
    if (std::string_view(R"(\^$.|?*+()[]{})").find(byte) != std::string_view::npos) pattern += '\\';
    pattern += byte;
  }
  return pattern;
}

}  // namespace minnow::text
