#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"

namespace minnow::text {

/// A pattern in the dialect of tokenizer.json. Threads may share one.
class Regex {
 public:
  /// Throws kUnsupported if the pattern does not compile.
  explicit Regex(std::string_view pattern);

  /// Visits the whole text in order, as matches and the gaps between them; no part is empty. Bytes
  /// that are not UTF-8 never match.
  void partition(std::string_view text,
                 FunctionRef<void(std::string_view part, bool is_match)> visit) const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

/// A pattern that matches just `text`.
[[nodiscard]] std::string escape_regex(std::string_view text);

}  // namespace minnow::text
