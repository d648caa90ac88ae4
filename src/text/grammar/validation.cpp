#include "text/grammar/validation.h"

#include <algorithm>
#include <functional>

#include "base/json.h"
#include "base/utf8.h"
#include "text/grammar/keywords.h"

namespace minnow::text::grammar {
namespace {

bool is_listed(const Schema& schema, const Json& value, const Json& part) {
  const Json* constant = keyword(part, "const");
  if (constant != nullptr && *constant != value) return false;
  if (keyword(part, "enum") == nullptr) return true;
  const auto& list = part["enum"].get_ref<const Json::array_t&>();
  // A value that was taken from this very list needs no search.
  const std::less<const Json*> before;
  if (!before(&value, list.data()) && before(&value, list.data() + list.size())) return true;
  schema.budget().spend(list.size() / 4);
  return std::ranges::find(list, value) != list.end();
}

bool string_fits(const Schema& schema, const std::string& text, const Json& part) {
  return count_of({&part}, "Length").holds(static_cast<int64_t>(count_characters(text))) &&
         std::ranges::all_of(schema.languages(part),
                             [&](const Language* language) { return language->contains(text); });
}

bool array_fits(const Schema& schema, const Json& array, const Json& part) {
  for (size_t i = 0; i < array.size(); ++i) {
    if (!fits_all(schema, array[i], item_schemas({&part}, i))) return false;
    if (!wants_unique_items(part)) continue;
    schema.budget().spend(array.size() / 4);
    if (std::count(array.begin(), array.end(), array[i]) > 1) return false;
  }
  return count_of({&part}, "Items").holds(std::ssize(array));
}

bool object_fits(const Schema& schema, const Json& object, const Json& part) {
  const Json* names = keyword(part, "propertyNames");
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (names != nullptr && !fits(schema, name, *names)) return false;
    if (!fits_all(schema, value, property_schemas(schema, {&part}, name))) return false;
  }
  for (const Json& name : entries_of(part, "required")) {
    schema.budget().spend(1 + object.size() / 16);
    if (!object.contains(name.get_ref<const std::string&>())) return false;
  }
  return count_of({&part}, "Properties").holds(std::ssize(object));
}

}  // namespace

bool fits_plainly(const Schema& schema, const Json& value, const Json& part) {
  schema.budget().spend(8);
  if ((allowed_types({&part}) & type_of(value)) == 0 || !is_listed(schema, value, part)) {
    return false;
  }
  if (value.is_number()) return number_fits(value, part);
  if (value.is_string()) return string_fits(schema, value.get_ref<const std::string&>(), part);
  if (value.is_array()) return array_fits(schema, value, part);
  return !value.is_object() || object_fits(schema, value, part);
}

bool fits(const Schema& schema, const Json& value, const Json& part) {
  const auto fits_part = [&](const Json& other) { return fits(schema, value, other); };
  const Json* any = keyword(part, "anyOf");
  const Json* one = keyword(part, "oneOf");
  const Json* negated = keyword(part, "not");
  return fits_plainly(schema, value, part) && fits_all(schema, value, schema.included_by(part)) &&
         (any == nullptr || std::any_of(any->begin(), any->end(), fits_part)) &&
         (one == nullptr || std::count_if(one->begin(), one->end(), fits_part) == 1) &&
         (negated == nullptr || !fits_part(*negated));
}

bool fits_all(const Schema& schema, const Json& value, const Subschemas& parts) {
  return std::ranges::all_of(parts, [&](const Json* part) { return fits(schema, value, *part); });
}

}  // namespace minnow::text::grammar
