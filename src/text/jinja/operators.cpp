#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <numeric>

#include "base/scalar_ops.h"
#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/markup.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace minnow::text::jinja {
namespace {

[[noreturn]] void fail_overflow() { fail("an integer does not fit in 64 bits"); }

int64_t integer_power(int64_t base, int64_t exponent) {
  if (base >= -1 && base <= 1 && exponent > 2) exponent = 2 - exponent % 2;
  int64_t result = 1;
  for (; exponent > 0; --exponent) {
    if (__builtin_mul_overflow(result, base, &result)) fail_overflow();
  }
  return result;
}

int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  bool overflow = false;
  switch (op) {
    case Operator::kAdd: overflow = __builtin_add_overflow(a, b, &result); break;
    case Operator::kSubtract: overflow = __builtin_sub_overflow(a, b, &result); break;
    case Operator::kMultiply: overflow = __builtin_mul_overflow(a, b, &result); break;
    case Operator::kFloorDivide:
      return b == -1 ? integer_arithmetic(Operator::kSubtract, 0, a) : floor_divide(a, b);
    case Operator::kModulo:
      result = b == -1 ? 0 : a % b;
      return result != 0 && (result < 0) != (b < 0) ? result + b : result;
    default: return integer_power(a, b);
  }
  if (overflow) fail_overflow();
  return result;
}

double float_arithmetic(Operator op, double a, double b) {
  switch (op) {
    case Operator::kAdd: return a + b;
    case Operator::kSubtract: return a - b;
    case Operator::kMultiply: return a * b;
    case Operator::kDivide: return a / b;
    case Operator::kFloorDivide:
      return std::round((a - float_arithmetic(Operator::kModulo, a, b)) / b);
    case Operator::kModulo: {
      const double rest = std::fmod(a, b);
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    }
    default: return std::pow(a, b);
  }
}

Value arithmetic(Operator op, const Value& a, const Value& b) {
  const double left = a.number();
  const double right = b.number();
  const bool divides =
      op == Operator::kDivide || op == Operator::kFloorDivide || op == Operator::kModulo;
  if (divides && right == 0) fail("division by zero");
  const bool fraction = op == Operator::kDivide || (op == Operator::kPower && right < 0);
  if (a.is_integral() && b.is_integral() && !fraction) {
    return integer_arithmetic(op, a.integer(), b.integer());
  }
  return float_arithmetic(op, left, right);
}

Value add(const Value& a, const Value& b) {
  if (a.is_text()) return a.text() + b.text();
  if (!a.is_list_or_tuple()) return arithmetic(Operator::kAdd, a, b);
  if (b.kind() != a.kind()) b.reject(a.type_name());
  Items sum = a.items();
  sum.insert(sum.end(), b.items().begin(), b.items().end());
  return {std::move(sum), a.kind()};
}

Value multiply(const Value& a, const Value& b) {
  if (a.is_integral() && (b.is_text() || b.is_list_or_tuple())) return multiply(b, a);
  if (a.is_text()) return repeat(a.text(), b.integer());
  if (!a.is_list_or_tuple()) return arithmetic(Operator::kMultiply, a, b);
  Items repeated;
  for (int64_t i = 0; i < b.integer() && !a.items().empty(); ++i) {
    StepBudget::spend_bytes(a.items().size() * sizeof(Value));
    repeated.insert(repeated.end(), a.items().begin(), a.items().end());
  }
  return {std::move(repeated), a.kind()};
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is_undefined()) return false;
  if (whole.is_text()) {
    return find_text(whole.text(), part.text()) != kNowhere;
  }
  if (whole.is_dict()) return find_entry(whole.entries(), part) != nullptr;
  return std::any_of(whole.items().begin(), whole.items().end(),
                     [&](const Value& item) { return equal(item, part); });
}

bool compares_equal(const Value& a, const Value& b) {
  if (!equal(a, b)) return false;
  return !a.is_text() ||
         !(Markup::is_imitation(a.text(), b.text()) || Markup::is_imitation(b.text(), a.text()));
}

Value bind_method(const Value& self, const Text& name) {
  const Builtin method = find_method(self, name.view());
  if (method == nullptr) return Value::undefined(name);
  return make_function(
      [self, method](const Arguments& arguments) { return method(self, arguments); }, self);
}

Value element_at(const Value& sequence, int64_t index) {
  const auto size = static_cast<int64_t>(length(sequence));
  if (index < -size || index >= size) return Value::undefined(Text(fmt::format("[{}]", index)));
  if (index < 0) index += size;
  if (!sequence.is_text()) return sequence.items()[index];
  const Text rest = sequence.text().from(character_offset(sequence.text().view(), index));
  return rest.part(0, character_offset(rest.view(), 1));
}

int64_t slice_bound(const Value& bound, int64_t size, int64_t step, bool is_start) {
  const int64_t lowest = step < 0 ? -1 : 0;
  const int64_t highest = size + lowest;
  if (bound.is_none()) return is_start == (step > 0) ? lowest : highest;
  const int64_t index = bound.integer();
  return std::clamp(index < 0 ? index + size : index, lowest, highest);
}

Items pick(const Items& items, int64_t start, int64_t stop, int64_t step) {
  Items picked;
  for (int64_t i = start; step > 0 ? i < stop : i > stop; i += step) picked.push_back(items[i]);
  return picked;
}

}  // namespace

Value apply_operator(Operator op, const Value& a, const Value& b) {
  switch (op) {
    case Operator::kAdd: return add(a, b);
    case Operator::kMultiply: return multiply(a, b);
    case Operator::kModulo: return a.is_text() ? percent_format(a.text(), b) : arithmetic(op, a, b);
    case Operator::kConcatenate: return to_text(a) + to_text(b);
    case Operator::kEqual: return compares_equal(a, b);
    case Operator::kNotEqual: return !compares_equal(a, b);
    case Operator::kLess: return less(a, b);
    case Operator::kLessEqual: return less(a, b) || equal(a, b);
    case Operator::kGreater: return less(b, a);
    case Operator::kGreaterEqual: return less(b, a) || equal(a, b);
    case Operator::kIn: return contains(b, a);
    case Operator::kNotIn: return !contains(b, a);
    default: return arithmetic(op, a, b);
  }
}

bool less(const Value& a, const Value& b) {
  StepBudget::spend();
  if (a.is_integral() && b.is_integral()) return a.integer() < b.integer();
  if (a.is_text()) {
    StepBudget::spend_bytes(std::min(a.text().size(), b.text().size()));
    return a.text().view() < b.text().view();
  }
  if (!a.is_list_or_tuple()) return a.number() < b.number();
  const Items& left = a.items();
  const Items& right = b.items();
  for (size_t i = 0; i < left.size() && i < right.size(); ++i) {
    if (!equal(left[i], right[i])) return less(left[i], right[i]);
  }
  return left.size() < right.size();
}

std::vector<size_t> sorted_order(const Items& keys, bool descending) {
  // A list's sort is stable, and stays in bounds even when a NaN makes the order inconsistent.
  std::list<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), size_t{0});
  order.sort([&](size_t i, size_t j) {
    return descending ? less(keys[j], keys[i]) : less(keys[i], keys[j]);
  });
  return {order.begin(), order.end()};
}

int64_t truncate_to_integer(const Value& number) {
  if (number.is_integral()) return number.integer();
  if (!(std::abs(number.number()) < 0x1p63)) fail_overflow();
  return static_cast<int64_t>(number.number());
}

size_t length(const Value& value) {
  if (value.is_undefined()) return 0;
  if (value.is_text()) return count_characters(value.text().view());
  return value.is_dict() ? value.entries().size() : value.items().size();
}

Items iterate(const Value& value) {
  if (value.is_undefined()) return {};
  if (value.is_text()) return characters(value.text());
  StepBudget::spend(length(value));
  if (!value.is_dict()) return value.items();
  Items keys;
  for (const auto& entry : value.entries()) keys.push_back(entry.first);
  return keys;
}

Items entry_pairs(const Entries& entries) {
  Items pairs;
  for (const auto& [key, value] : entries)
    pairs.emplace_back(Items{key, value}, Value::Kind::kTuple);
  return pairs;
}

Value get_attribute(const Value& value, const Text& name) {
  if (value.is_undefined()) value.reject("a value with attributes");
  if (value.kind() == Value::Kind::kObject) return value.object().attribute(name);
  Value method = bind_method(value, name);
  if (method.is_undefined() && value.is_dict()) {
    if (const Value* item = find_entry(value.entries(), name.view())) return *item;
  }
  return method;
}

Value get_item(const Value& value, const Value& key) {
  if (value.is_undefined()) value.reject("a value with items");
  if (value.is_dict()) {
    if (const Value* item = find_entry(value.entries(), key)) return *item;
  } else if (key.is_integral() && (value.is_text() || value.is_list_or_tuple())) {
    return element_at(value, key.integer());
  }
  return key.is_text() ? get_attribute(value, key.text()) : Value();
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is_text() && !value.is_list_or_tuple()) value.reject("a string or a list");
  const auto size = static_cast<int64_t>(length(value));
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fail("a slice's step is zero");
  const int64_t first = slice_bound(start, size, stride, true);
  const int64_t last = slice_bound(stop, size, stride, false);
  if (!value.is_text()) return {pick(value.items(), first, last, stride), value.kind()};
  const Text& text = value.text();
  if (stride != 1) return join(pick(characters(text), first, last, stride), {});
  return text.part(character_offset(text.view(), first),
                   character_offset(text.view(), std::max(first, last)));
}

}  // namespace minnow::text::jinja
