#include "backends/cpu/experts/activation.h"

#include <algorithm>
#include <array>

namespace minnow::cpu {

void activate(const kernels::VectorKernels& vector, std::span<const Term> terms, const float* inner,
              std::span<const int64_t> part_starts, int64_t count, float* scratch, float* out) {
  std::array<const float*, op::Experts::kMaxTerms> rows{};
  for (int64_t place = 0; place < std::ssize(terms); ++place) {
    const Term& term = terms[place];
    float* row = place + 1 == std::ssize(terms) ? out : scratch + place * count;
    rows[place] = row;
    if (const auto* unary = std::get_if<term::Unary>(&term)) {
      vector.unary(unary->fn, rows[unary->operand], row, count);
    } else if (const auto* binary = std::get_if<term::Binary>(&term)) {
      vector.binary(binary->fn, rows[binary->left], 1, rows[binary->right], 1, row, count);
    } else if (const auto* number = std::get_if<term::Number>(&term)) {
      std::fill_n(row, count, number->value);
    } else {
      const auto& columns = std::get<term::Columns>(term);
      const float* first = inner + part_starts[columns.part] + columns.start;
      if (columns.step == 1 && row != out) {
        rows[place] = first;
      } else {
        for (int64_t i = 0; i < count; ++i) row[i] = first[i * columns.step];
      }
    }
  }
}

}  // namespace minnow::cpu
