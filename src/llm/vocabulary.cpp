#include "llm/vocabulary.h"

#include <algorithm>

#include "base/error.h"

namespace minnow::llm {

void check_vocabulary(const text::Tokenizer& tokenizer, int64_t vocabulary,
                      const std::filesystem::path& file) {
  text::TokenId needed = tokenizer.size();
  while (needed > vocabulary && tokenizer.is_control(needed - 1)) --needed;
  for (const text::TokenId stop : tokenizer.stop_ids()) needed = std::max(needed, stop + 1);
  for (const text::TokenId first : tokenizer.prefix_ids()) needed = std::max(needed, first + 1);
  if (needed > vocabulary) {
    throw Error(ErrorCode::kBadModel,
                "{}: has {} tokens, but the model knows only {}; it is another model's tokenizer",
                file.string(), tokenizer.size(), vocabulary);
  }
}

}  // namespace minnow::llm
