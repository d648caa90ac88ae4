#include <ctime>
#include <string>

#include "base/os/process.h"
#include "base/utf8.h"
#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace minnow::text::jinja {
namespace {

Value range(const Arguments& arguments) {
  const bool only_stop = arguments.positional.size() == 1;
  int64_t next = only_stop ? 0 : arguments.required(0, "start").integer();
  const int64_t stop = arguments.required(only_stop ? 0 : 1, "stop").integer();
  const int64_t step = arguments.optional(2, "step", int64_t{1}).integer();
  if (step == 0) fail("a range's step is zero");
  Items numbers;
  while (step > 0 ? next < stop : next > stop) {
    if (std::ssize(numbers) == kMaxRangeItems) fail("a range has over {} items", kMaxRangeItems);
    numbers.emplace_back(next);
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return numbers;
}

/// The entries that Python's dict() makes of its arguments.
Entries gather_entries(const Arguments& arguments) {
  Entries entries;
  for (const Value& source : arguments.positional) {
    for (const Value& pair : source.is_dict() ? entry_pairs(source.entries()) : iterate(source)) {
      if (pair.items().size() != 2) fail("dict() takes pairs");
      set_entry(entries, pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [name, value] : arguments.named) set_entry(entries, name, value);
  return entries;
}

Value dict(const Arguments& arguments) { return gather_entries(arguments); }

Value raise_exception(const Arguments& arguments) {
  fail("{}", to_text(arguments.required(0, "message")).view());
}

Value strftime_now(const Arguments& arguments) {
  const std::string pattern(arguments.required(0, "format").text().view());
  constexpr size_t kLongestDate = 1024;
  StepBudget::spend_bytes(pattern.size() + kLongestDate);
  return Text(repair_utf8(os::format_time(pattern, std::time(nullptr), os::TimeZone::kLocal)));
}

}  // namespace

class Globals::Namespace final : public Object {
 public:
  explicit Namespace(Entries entries) : entries_(std::move(entries)) {
    StepBudget::spend_bytes(2 * entries_.size() * sizeof(Value));
  }

  [[nodiscard]] Value attribute(const Text& name) const override {
    const Value* value = find_entry(entries_, name.view());
    return value != nullptr ? *value : Value::undefined(name);
  }
  void assign(const Text& name, const Value& value) override { set_entry(entries_, name, value); }
  void clear() { entries_.clear(); }

 private:
  Entries entries_;
};

// Emptying them all first breaks cycles, and keeps a long chain from unwinding recursively.
Globals::~Globals() {
  for (const auto& space : namespaces_) space->clear();
}

Value Globals::find(const Text& name) {
  if (name.view() == "range") return make_function(range);
  if (name.view() == "dict") return make_function(dict);
  if (name.view() == "raise_exception") return make_function(raise_exception);
  if (name.view() == "strftime_now") return make_function(strftime_now);
  if (name.view() != "namespace") return Value::undefined(name);
  return make_function([this](const Arguments& arguments) {
    namespaces_.push_back(std::make_shared<Namespace>(gather_entries(arguments)));
    return Value(namespaces_.back(), {});
  });
}

}  // namespace minnow::text::jinja
