#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/text.h"

namespace minnow::text::jinja {

class Object;
class Value;
using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;  // In order, with distinct keys.

/// A Python value, or Jinja's Undefined. Only an Object can change, so copies share their contents.
class Value {
 public:
  enum class Kind : uint8_t {
    kUndefined,
    kNone,
    kBool,
    kInteger,
    kFloat,
    kText,
    kList,
    kTuple,
    kGenerator,  // What filters such as `map` give: always true, and not a sequence.
    kDict,
    kObject,
  };

  Value() = default;
  Value(std::same_as<bool> auto truth) : kind_(Kind::kBool), integer_(truth ? 1 : 0) {}
  Value(int64_t integer) : kind_(Kind::kInteger), integer_(integer) {}
  Value(double number) : kind_(Kind::kFloat), float_(number) {}
  Value(Text text) : kind_(Kind::kText), text_(std::move(text)) {}
  Value(Items items, Kind kind = Kind::kList);
  Value(Entries entries);
  /// `held` is what the object keeps alive, which counts towards the limit on nesting.
  Value(std::shared_ptr<Object> object, const Value& held);

  [[nodiscard]] static Value none();
  /// `name` appears in the message if the value is used.
  [[nodiscard]] static Value undefined(Text name);
  [[nodiscard]] static Value count(size_t count) { return static_cast<int64_t>(count); }

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_undefined() const { return kind_ == Kind::kUndefined; }
  [[nodiscard]] bool is_none() const { return kind_ == Kind::kNone; }
  [[nodiscard]] bool is_absent() const { return is_undefined() || is_none(); }
  [[nodiscard]] bool is_integral() const { return kind_ == Kind::kBool || kind_ == Kind::kInteger; }
  [[nodiscard]] bool is_number() const { return is_integral() || kind_ == Kind::kFloat; }
  [[nodiscard]] bool is_text() const { return kind_ == Kind::kText; }
  [[nodiscard]] bool is_list_or_tuple() const {
    return kind_ == Kind::kList || kind_ == Kind::kTuple;
  }
  [[nodiscard]] bool has_items() const { return is_list_or_tuple() || kind_ == Kind::kGenerator; }
  [[nodiscard]] bool is_dict() const { return kind_ == Kind::kDict; }
  [[nodiscard]] bool truth() const;
  [[nodiscard]] std::string_view type_name() const;

  /// Each fails if the value is of another kind.
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] const Text& text() const;
  [[nodiscard]] const Items& items() const;
  [[nodiscard]] const Entries& entries() const;
  [[nodiscard]] Object& object() const;

  /// Fails, saying that `wanted` was expected, or which name is undefined.
  [[noreturn]] void reject(std::string_view wanted) const;

 private:
  void nest_above(int depth);

  Kind kind_ = Kind::kUndefined;
  int depth_ = 0;
  union {
    int64_t integer_ = 0;
    double float_;
  };
  Text text_;
  std::shared_ptr<void> shared_;
};

/// The arguments of a call. Parameters may be given by position or by name.
struct Arguments {
  Items positional;
  Entries named;

  [[nodiscard]] Value optional(size_t index, std::string_view name, Value otherwise = {}) const;
  [[nodiscard]] const Value& required(size_t index, std::string_view name) const;
  [[nodiscard]] const Value* find(size_t index, std::string_view name) const;
};

/// Functions, macros, namespaces and the `loop` variable.
class Object {
 public:
  virtual ~Object() = default;

  /// Undefined if there is none.
  [[nodiscard]] virtual Value attribute(const Text& name) const { return Value::undefined(name); }
  virtual void assign(const Text& name, const Value& value);
  virtual Value call(const Arguments& arguments);
};

[[nodiscard]] Value make_function(std::function<Value(const Arguments&)> function,
                                  const Value& held = {});

/// Python's ==.
[[nodiscard]] bool equal(const Value& a, const Value& b);

[[nodiscard]] const Value* find_entry(const Entries& entries, const Value& key);
[[nodiscard]] const Value* find_entry(const Entries& entries, std::string_view key);
void set_entry(Entries& entries, const Value& key, Value value);

}  // namespace minnow::text::jinja
