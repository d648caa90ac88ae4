#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/text.h"
#include "text/tokenizer/added_tokens.h"

namespace minnow::text::jinja {

/// The tags that are tokens of the model, such as `<think>`. Templates look for them in messages,
/// and must no more find one that a user typed than the tokenizer does.
class Markup {
 public:
  Markup() = default;
  explicit Markup(const std::vector<std::string>& tags);

  /// A text that the model wrote: it is literal but for these tags.
  [[nodiscard]] Text own_text(std::string_view text) const;

  /// While it lives, is_imitation() on this thread knows the tags.
  class Scope {
   public:
    explicit Scope(const Markup& markup);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    const Markup* outer_;
  };

  /// Whether `found`, which reads the same as `wanted`, only imitates it: the template wants one of
  /// the tags, perhaps with white space around it, and has found literal bytes.
  [[nodiscard]] static bool is_imitation(const Text& found, const Text& wanted);

 private:
  std::set<std::string, std::less<>> tags_;
  AddedTokenMatcher matcher_;
};

}  // namespace minnow::text::jinja
