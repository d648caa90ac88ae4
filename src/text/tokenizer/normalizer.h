#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/description.h"
#include "text/tokenizer/regex.h"

namespace minnow::text {

/// The first stage: rewrites the text between added tokens.
class Normalizer {
 public:
  explicit Normalizer(const std::vector<NormalizerStep>& steps);

  [[nodiscard]] std::string apply(std::string_view text) const;

 private:
  struct Step {
    NormalizerStep settings;
    std::optional<Regex> regex;

    [[nodiscard]] std::string apply(std::string_view text) const;
  };

  std::vector<Step> steps_;
};

}  // namespace minnow::text
