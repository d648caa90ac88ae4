#include "text/jinja/markup.h"

#include <utility>

#include "base/ascii.h"

namespace minnow::text::jinja {
namespace {

thread_local const Markup* current_markup = nullptr;

bool has_literal_bytes(const Text& text) {
  bool found = false;
  text.for_each_run([&](std::string_view /*run*/, bool literal) { found |= literal; });
  return found;
}

}  // namespace

Markup::Markup(const std::vector<std::string>& tags) : tags_(tags.begin(), tags.end()) {
  std::vector<AddedToken> tokens;
  tokens.reserve(tags.size());
  for (const std::string& tag : tags) tokens.push_back({.text = tag});
  matcher_ = AddedTokenMatcher(std::move(tokens));
}

Text Markup::own_text(std::string_view text) const {
  TextBuilder out;
  size_t done = 0;
  std::vector<TokenId> unused;
  matcher_.split(text, {}, unused, [&](std::string_view plain) {
    const auto start = static_cast<size_t>(plain.data() - text.data());
    out.append(text.substr(done, start - done));
    out.append(plain, /*literal=*/true);
    done = start + plain.size();
  });
  out.append(text.substr(done));
  return out.finish();
}

Markup::Scope::Scope(const Markup& markup) : outer_(std::exchange(current_markup, &markup)) {}

Markup::Scope::~Scope() { current_markup = outer_; }

bool Markup::is_imitation(const Text& found, const Text& wanted) {
  const std::string_view tag = trimmed(wanted.view());
  if (current_markup == nullptr || !current_markup->tags_.contains(tag)) return false;
  const size_t begin = wanted.size() - trimmed_start(wanted.view()).size();
  const size_t end = begin + tag.size();
  return has_literal_bytes(found.part(begin, end)) && !has_literal_bytes(wanted.part(begin, end));
}

}  // namespace minnow::text::jinja
