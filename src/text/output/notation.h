#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

// How a model spells a call's arguments. These are the same:
//
//   JSON     {"city": "Oslo", "exact": true, "at": {"hour": 9}}
//   Python   (city='Oslo', exact=True, at={"hour": 9})
//   Marked   {at:{hour:9},city:<|"|>Oslo<|"|>,exact:true}

namespace minnow::text {

struct Notation {
  enum class Kind : uint8_t {
    kJson,
    kPython,
    kMarked,  // Keys are bare and in any order, and a string stands raw between two marks.
  };

  Kind kind = Kind::kJson;
  std::string_view mark;  // Only for kMarked.
};

/// `arguments` is an object.
[[nodiscard]] std::string write_arguments(const Json& arguments, const Notation& notation);

/// Reads from the start of a text. Models mix the notations, so it takes JSON's and Python's
/// spellings of a value in any of them.
class NotationReader {
 public:
  NotationReader(std::string_view text, const Notation& notation)
      : rest_(text), notation_(notation) {}

  /// Moves past any white space and `piece`, if that comes next.
  bool skip(std::string_view piece);
  /// Moves up to the next `piece`, if there is one.
  void skip_to(std::string_view piece);

  /// An object, or nothing if none comes next.
  [[nodiscard]] std::optional<Json> arguments();

  [[nodiscard]] bool at_end() const;
  /// Whether reading failed because the text ended inside a string.
  [[nodiscard]] bool lacks_string_end() const { return lacks_string_end_; }

 private:
  std::optional<Json> value(int depth);
  std::optional<Json> members(std::string_view assign, std::string_view closing, int depth);
  std::optional<Json> items(std::string_view closing, int depth);
  [[nodiscard]] bool at_string();
  std::optional<Json> string();
  std::optional<Json> scalar();
  std::string_view take_until(std::string_view ends);

  std::string_view rest_;
  Notation notation_;
  bool lacks_string_end_ = false;
};

/// A number, or a constant as JSON or Python spells it, or any other strict JSON but a string.
[[nodiscard]] std::optional<Json> typed_value(std::string_view text);

}  // namespace minnow::text
