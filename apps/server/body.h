#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_fwd.h"

// A request's JSON. Every fault throws a Refusal of 400.

namespace minnow::server {

constexpr int kMaxBodyDepth = 64;
constexpr int kMaxKeysPerObject = 1024;  // Adding a key takes time in proportion to their number.
constexpr int kMaxBodyValues = 500'000;
// Such as messages or their parts, each of which takes kilobytes on its way through a template.
constexpr int kMaxObjectsPerList = 32'768;

/// For Field::refuse().
constexpr std::string_view kUseResponseFormat =
    "is not supported; constrain the answer with a JSON Schema in response_format";

using FieldNames = std::set<std::string, std::less<>>;

/// An object within the limits above. Half a surrogate pair, which JavaScript leaves when it cuts a
/// string, becomes U+FFFD.
[[nodiscard]] Json parse_body(std::string text);

/// A place in a body, which knows its name for messages. Null counts as absent.
class Field {
 public:
  /// One that is absent.
  Field() = default;
  /// Each name that is looked up in the body itself, present or not, is added to `read`.
  Field(const Json& body, FieldNames& read) : value_(&body), read_(&read) {}

  explicit operator bool() const { return value_ != nullptr; }
  /// Null if it is absent.
  [[nodiscard]] const Json* json() const { return value_; }
  /// JSON's null if it is absent.
  [[nodiscard]] Json copy() const;
  /// Its place in the body, such as "messages[0].role".
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool is_text() const;
  [[nodiscard]] bool is_list() const;
  [[nodiscard]] bool is_object() const;

  /// This is an object or absent.
  [[nodiscard]] Field operator[](std::string_view key) const;
  /// This one, unless it is absent.
  [[nodiscard]] Field or_else(const Field& other) const { return *this ? *this : other; }

  // Each of these accepts absence.
  [[nodiscard]] std::vector<Field> items() const;
  /// Those that are not null.
  [[nodiscard]] std::vector<std::pair<std::string, Field>> members() const;
  [[nodiscard]] std::string text_or(std::string_view fallback) const;
  [[nodiscard]] std::optional<bool> flag() const;
  [[nodiscard]] std::optional<int64_t> integer(
      int64_t least, int64_t most = std::numeric_limits<int64_t>::max()) const;
  [[nodiscard]] std::optional<float> number(float least, float most) const;
  /// Any 64 bits, signed or not. As on other servers, -1 asks for a fresh one, so it is absent.
  [[nodiscard]] std::optional<uint64_t> seed() const;
  /// One of `words`, or empty.
  [[nodiscard]] std::string word(std::initializer_list<std::string_view> words) const;
  [[nodiscard]] const Json* object() const;
  /// Refuses a member whose name looks meant as one of `names` that the object lacks.
  void check_spelling(std::initializer_list<std::string_view> names) const;

  // These do not.
  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] std::vector<Field> some_items() const;
  [[nodiscard]] Field required() const;

  /// `why` follows the field's name.
  [[noreturn]] void refuse(std::string_view why) const;
  [[noreturn]] void refuse_as_slip(std::string_view meant) const;

 private:
  Field(const Json* value, std::string name);
  [[nodiscard]] Field member(std::string_view key, const Json* value) const;
  void expect(bool holds, std::string_view wanted) const;

  const Json* value_ = nullptr;
  std::string name_;
  FieldNames* read_ = nullptr;
};

}  // namespace minnow::server
