#pragma once

#include <vector>

#include "text/jinja/value.h"

// Python's operators, and Jinja's rules for attributes and subscripts.

namespace minnow::text::jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kIn,
  kNotIn,
};

/// Integers have 64 bits; overflow fails.
[[nodiscard]] Value apply_operator(Operator op, const Value& a, const Value& b);

[[nodiscard]] bool less(const Value& a, const Value& b);
/// The indices of `keys` in stable order.
[[nodiscard]] std::vector<size_t> sorted_order(const Items& keys, bool descending = false);

[[nodiscard]] int64_t truncate_to_integer(const Value& number);
[[nodiscard]] size_t length(const Value& value);

/// What a loop over `value` visits: a dict's keys, a string's characters, nothing for Undefined.
[[nodiscard]] Items iterate(const Value& value);
/// A dict's entries as tuples of two.
[[nodiscard]] Items entry_pairs(const Entries& entries);

/// `value.name` prefers a method and `value[key]` an item; each falls back on the other, and then
/// on Undefined.
[[nodiscard]] Value get_attribute(const Value& value, const Text& name);
[[nodiscard]] Value get_item(const Value& value, const Value& key);
/// `value[start:stop:step]`; a bound that is left out is None.
[[nodiscard]] Value get_slice(const Value& value, const Value& start, const Value& stop,
                              const Value& step);

}  // namespace minnow::text::jinja
