#include "base/json_builder.h"

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

namespace minnow {
namespace {

void count_one(int64_t& count, int64_t limit, std::string_view things) {
  if (++count > limit) throw JsonTooLarge(limit, things);
}

class JsonBuilder {
 public:
  explicit JsonBuilder(const JsonLimits& limits) : limits_(limits) {}

  [[nodiscard]] Json take() { return std::move(open_[0].values[0]); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(Json::binary_t& value) { return add(std::move(value)); }

  bool start_array(size_t /*size*/) { return open(); }
  bool start_object(size_t /*size*/) {
    Open& parent = open_.back();
    if (parent.places.empty()) {
      count_one(parent.count, limits_.objects_per_list, "messages or other objects in one list");
    }
    return open();
  }

  // A repeated key keeps its first place and takes its last value.
  bool key(std::string& name) {
    Open& object = open_.back();
    count_one(object.count, limits_.keys_per_object, "keys in one object");
    object.next = object.places.try_emplace(std::move(name), object.values.size()).first->second;
    return true;
  }

  bool end_array() { return close(std::move(open_.back().values)); }

  bool end_object() {
    Open& object = open_.back();
    std::vector<const std::string*> names(object.places.size());
    for (const auto& [name, place] : object.places) names[place] = &name;
    Json::object_t members;
    members.reserve(names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      members.emplace_back(*names[i], std::move(object.values[i]));
    }
    return close(std::move(members));
  }

  template <typename Exception>
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Exception& error) {
    throw error;
  }

 private:
  /// An array or an object that has not ended.
  struct Open {
    Json::array_t values;
    std::map<std::string, size_t> places;  // Of an object's keys in `values`.
    size_t next = SIZE_MAX;                // Where the next value goes, if not at the end.
    int64_t count = 0;                     // Of an object's keys, or of the objects in an array.
  };

  bool open() {
    if (std::ssize(open_) > limits_.depth) throw JsonTooLarge(limits_.depth, kJsonLevels);
    open_.emplace_back();
    return true;
  }

  bool close(Json value) {
    open_.pop_back();
    return add(std::move(value));
  }

  bool add(Json value) {
    count_one(values_, limits_.values, "values");
    Open& parent = open_.back();
    if (parent.next < parent.values.size()) {
      parent.values[parent.next] = std::move(value);
    } else {
      parent.values.push_back(std::move(value));
    }
    return true;
  }

  JsonLimits limits_;
  int64_t values_ = 0;
  std::vector<Open> open_{1};  // The first holds the whole.
};

}  // namespace

Json build_json(std::string_view text, const JsonLimits& limits, bool ignore_comments) {
  JsonBuilder builder(limits);
  Json::sax_parse(text, &builder, Json::input_format_t::json, /*strict=*/true, ignore_comments);
  return builder.take();
}

}  // namespace minnow
