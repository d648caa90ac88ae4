// The shape rule of a mixture of experts, and the commonest activation of one.

#include <algorithm>

#include "base/error.h"
#include "graph/builder.h"
#include "graph/projection.h"

namespace minnow {
namespace {

void check_like(Projection& projection, const Matrix& first) {
  const Matrix& weight = *projection.weight;
  check_projection(projection, weight.rows);
  if (weight.rows != first.rows || weight.columns != first.columns) {
    throw Error(ErrorCode::kBadModel,
                "the expert's matrix '{}' is {} x {}, but the first expert's is {} x {}",
                weight.name, weight.rows, weight.columns, first.rows, first.columns);
  }
}

bool is_sound_term(const Term& term, int place, const Expert& expert) {
  const auto is_earlier = [&](int operand) { return operand >= 0 && operand < place; };
  if (const auto* unary = std::get_if<term::Unary>(&term)) return is_earlier(unary->operand);
  if (const auto* binary = std::get_if<term::Binary>(&term)) {
    return is_earlier(binary->left) && is_earlier(binary->right) && takes_floats(binary->fn) &&
           !is_comparison(binary->fn);
  }
  const auto* columns = std::get_if<term::Columns>(&term);
  if (columns == nullptr) return true;
  if (columns->part < 0 || columns->part >= std::ssize(expert.inner)) return false;
  const int64_t available = expert.inner[columns->part].weight->rows;
  return columns->start >= 0 && columns->start < available && columns->step >= 1 &&
         expert.outer.weight->columns - 1 <= (available - 1 - columns->start) / columns->step;
}

}  // namespace

std::vector<Term> gated_activation(UnaryFn fn, term::Columns gate, term::Columns up) {
  return {gate, up, term::Unary{fn, 0}, term::Binary{BinaryFn::kMul, 2, 1}};
}

ValueId GraphBuilder::experts(ValueId x, ValueId weights, ValueId choices, op::Experts options) {
  MINNOW_ASSERT(!options.experts.empty() && !options.experts[0].inner.empty());
  const Expert first = options.experts[0];
  for (Expert& expert : options.experts) {
    MINNOW_ASSERT(expert.inner.size() == first.inner.size());
    for (size_t part = 0; part < first.inner.size(); ++part) {
      check_like(expert.inner[part], *first.inner[part].weight);
    }
    check_like(expert.outer, *first.outer.weight);
  }
  const std::vector<Term>& terms = options.activation;
  MINNOW_ASSERT(!terms.empty() && std::ssize(terms) <= op::Experts::kMaxTerms);
  for (int place = 0; place < std::ssize(terms); ++place) {
    if (is_sound_term(terms[place], place, first)) continue;
    throw Error(ErrorCode::kBadModel, "the matrix '{}' does not fit the expert's other matrices",
                first.outer.weight->name);
  }

  require_type(x, DType::kF32, "the input of the experts");
  require_type(weights, DType::kF32, "the weights of the experts");
  require_type(choices, DType::kI32, "the choices of experts");
  const Dim rows = extent(x, 0);
  for (const Projection& part : first.inner) {
    require_shape(x, {rows, part.weight->columns}, "the input of the experts");
  }
  require_shape(choices, {rows, extent(choices, -1).constant()}, "the choices of experts");
  require_shape(weights, shape(choices), "the weights of the experts");
  return emit(std::move(options), {x, weights, choices}, DType::kF32,
              {rows, first.outer.weight->rows});
}

}  // namespace minnow
