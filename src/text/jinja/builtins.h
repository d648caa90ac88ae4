#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

// Everything that a template can call. None of it reaches the host, except for the clock.

namespace minnow::text::jinja {

using Builtin = Value (*)(const Value& self, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

/// Null if `table` has no such name.
[[nodiscard]] inline Builtin find_builtin(std::span<const NamedBuiltin> table,
                                          std::string_view name) {
  for (const NamedBuiltin& entry : table) {
    if (entry.name == name) return entry.function;
  }
  return nullptr;
}

/// Null if values like `self` have no such method. No method changes its value.
[[nodiscard]] Builtin find_method(const Value& self, std::string_view name);
/// The filters that take a sequence, or null.
[[nodiscard]] Builtin find_sequence_filter(std::string_view name);

/// Each fails if the name is unknown.
[[nodiscard]] Value apply_filter(std::string_view name, const Value& self,
                                 const Arguments& arguments);
[[nodiscard]] bool apply_test(std::string_view name, const Value& self, const Arguments& arguments);

/// The global functions of one rendering. It owns the namespaces, which may refer to one another.
class Globals {
 public:
  Globals() = default;
  ~Globals();
  Globals(const Globals&) = delete;
  Globals& operator=(const Globals&) = delete;

  /// Undefined if there is none.
  [[nodiscard]] Value find(const Text& name);

 private:
  class Namespace;
  std::vector<std::shared_ptr<Namespace>> namespaces_;
};

}  // namespace minnow::text::jinja
