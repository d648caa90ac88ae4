#include "formats/mnn/lower/lowering.h"

#include <algorithm>

namespace minnow::mnn {
namespace {

Error not_constant(int index) {
  return {ErrorCode::kUnsupported, "its input {} must be known when the model is loaded", index};
}

}  // namespace

bool OpContext::has_input(int index) const {
  return index >= 0 && index < input_count() && inputs_[index].value != kNoValue;
}

Operand OpContext::operand(int index) const {
  if (!has_input(index)) throw Error(ErrorCode::kBadModel, "its input {} is missing", index);
  return inputs_[index];
}

std::vector<ValueId> OpContext::all_inputs() const {
  std::vector<ValueId> values{input(0)};
  for (int i = 1; i < input_count(); ++i) values.push_back(input(i));
  return values;
}

bool OpContext::is_packed(int index) const {
  return operand(index).format == schema::Format::NC4HW4;
}

std::vector<Dim> OpContext::offsets(int index) const { return builder.read_ints(input(index)); }

std::vector<Dim> OpContext::extents(int index) const {
  return builder.read_ints(input(index), {0, INT32_MAX});
}

std::vector<int> OpContext::constant_ints(int index) const {
  const auto known = builder.known_ints(input(index));
  if (!known || !std::ranges::all_of(*known, &Dim::is_constant)) throw not_constant(index);
  std::vector<int> values;
  for (const Dim& value : *known) {
    values.push_back(static_cast<int>(std::clamp<int64_t>(value.constant(), INT32_MIN, INT32_MAX)));
  }
  return values;
}

int OpContext::constant_int(int index) const {
  const std::vector<int> values = constant_ints(index);
  if (values.size() != 1) {
    throw Error(ErrorCode::kBadModel, "its input {} has {} elements instead of one", index,
                values.size());
  }
  return values[0];
}

std::vector<float> OpContext::constant_floats(int index) const {
  auto values = builder.graph().constant_floats(input(index));
  if (!values) throw not_constant(index);
  return std::move(*values);
}

int64_t positive(int64_t value, std::string_view what) {
  if (value < 1) throw Error(ErrorCode::kBadModel, "its {} is {}", what, value);
  return value;
}

}  // namespace minnow::mnn
