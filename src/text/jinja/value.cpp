#include "text/jinja/value.h"

#include <algorithm>
#include <array>

#include "text/jinja/limits.h"

namespace minnow::text::jinja {
namespace {

class Function final : public Object {
 public:
  explicit Function(std::function<Value(const Arguments&)> body) : body_(std::move(body)) {}
  Value call(const Arguments& arguments) override { return body_(arguments); }

 private:
  std::function<Value(const Arguments&)> body_;
};

bool equal_texts(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  StepBudget::spend_bytes(a.size());
  return a == b;
}

bool equal_entries(const Entries& a, const Entries& b) {
  return a.size() == b.size() && std::all_of(a.begin(), a.end(), [&](const auto& entry) {
           const Value* other = find_entry(b, entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

}  // namespace

Value::Value(Items items, Kind kind) : kind_(kind) {
  StepBudget::spend_bytes((items.size() + 1) * sizeof(Value));
  for (const Value& item : items) nest_above(item.depth_);
  shared_ = std::make_shared<Items>(std::move(items));
}

Value::Value(Entries entries) : kind_(Kind::kDict) {
  StepBudget::spend_bytes((2 * entries.size() + 1) * sizeof(Value));
  for (const auto& [key, value] : entries) nest_above(std::max(key.depth_, value.depth_));
  shared_ = std::make_shared<Entries>(std::move(entries));
}

Value::Value(std::shared_ptr<Object> object, const Value& held)
    : kind_(Kind::kObject), shared_(std::move(object)) {
  StepBudget::spend_bytes(2 * sizeof(Value));
  nest_above(held.depth_);
}

void Value::nest_above(int depth) {
  if (depth >= kMaxValueDepth) fail("a value nests more than {} levels deep", kMaxValueDepth);
  depth_ = std::max(depth_, depth + 1);
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::kNone;
  return value;
}

Value Value::undefined(Text name) {
  Value value;
  value.text_ = std::move(name);
  return value;
}

bool Value::truth() const {
  if (is_absent()) return false;
  if (is_number()) return number() != 0;
  if (is_text()) return !text_.empty();
  if (is_list_or_tuple()) return !items().empty();
  return !is_dict() || !entries().empty();
}

std::string_view Value::type_name() const {
  static constexpr std::array kNames = {"Undefined", "None",  "bool",      "int",  "float", "str",
                                        "list",      "tuple", "generator", "dict", "object"};
  return kNames[static_cast<size_t>(kind_)];
}

void Value::reject(std::string_view wanted) const {
  if (is_undefined() && !text_.empty()) fail("'{}' is undefined", text_.view().substr(0, 80));
  fail("expected {}, found {}", wanted, type_name());
}

int64_t Value::integer() const {
  if (!is_integral()) reject("an integer");
  return integer_;
}

double Value::number() const {
  if (!is_number()) reject("a number");
  return is_integral() ? static_cast<double>(integer_) : float_;
}

const Text& Value::text() const {
  if (!is_text()) reject("a string");
  return text_;
}

const Items& Value::items() const {
  if (!has_items()) reject("a list");
  return *static_cast<const Items*>(shared_.get());
}

const Entries& Value::entries() const {
  if (!is_dict()) reject("a dict");
  return *static_cast<const Entries*>(shared_.get());
}

Object& Value::object() const {
  if (kind_ != Kind::kObject) reject("a function or a namespace");
  return *static_cast<Object*>(shared_.get());
}

const Value* Arguments::find(size_t index, std::string_view name) const {
  return index < positional.size() ? &positional[index] : find_entry(named, name);
}

Value Arguments::optional(size_t index, std::string_view name, Value otherwise) const {
  if (const Value* value = find(index, name)) return *value;
  return otherwise;
}

const Value& Arguments::required(size_t index, std::string_view name) const {
  const Value* value = find(index, name);
  if (value == nullptr) fail("the argument '{}' is missing", name);
  return *value;
}

void Object::assign(const Text& name, const Value& /*value*/) {
  fail("'{}' can be assigned only in a namespace", name.view());
}

Value Object::call(const Arguments& /*arguments*/) { fail("the object cannot be called"); }

Value make_function(std::function<Value(const Arguments&)> function, const Value& held) {
  return Value(std::make_shared<Function>(std::move(function)), held);
}

bool equal(const Value& a, const Value& b) {
  StepBudget::spend();
  if (a.is_integral() && b.is_integral()) return a.integer() == b.integer();
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.kind() != b.kind()) return false;
  if (a.is_text()) return equal_texts(a.text().view(), b.text().view());
  if (a.is_dict()) return equal_entries(a.entries(), b.entries());
  if (a.has_items()) {
    return std::equal(a.items().begin(), a.items().end(), b.items().begin(), b.items().end(),
                      [](const Value& x, const Value& y) { return equal(x, y); });
  }
  return a.is_absent() || &a.object() == &b.object();
}

const Value* find_entry(const Entries& entries, const Value& key) {
  for (const auto& [candidate, value] : entries) {
    if (equal(candidate, key)) return &value;
  }
  return nullptr;
}

const Value* find_entry(const Entries& entries, std::string_view key) {
  StepBudget::spend(entries.size() / 8);
  for (const auto& [candidate, value] : entries) {
    if (candidate.is_text() && equal_texts(candidate.text().view(), key)) return &value;
  }
  return nullptr;
}

void set_entry(Entries& entries, const Value& key, Value value) {
  const Value* old =
      key.is_text() ? find_entry(entries, key.text().view()) : find_entry(entries, key);
  if (old != nullptr) {
    *const_cast<Value*>(old) = std::move(value);
  } else {
    entries.emplace_back(key, std::move(value));
  }
}

}  // namespace minnow::text::jinja
