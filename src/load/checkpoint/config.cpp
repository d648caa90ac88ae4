#include "load/checkpoint/config.h"

#include <utility>

#include "base/json_value.h"

namespace minnow::load {
namespace {

constexpr int64_t kMaxSize = 1 << 24;
constexpr size_t kMaxQuoted = 80;

std::shared_ptr<const Json> empty_object() { return std::make_shared<const Json>(Json::object()); }

std::string quote(const Json& value) { return dump_json(value).substr(0, kMaxQuoted); }

}  // namespace

Config::Config(std::shared_ptr<const Json> object, std::string file, std::string prefix)
    : object_(std::move(object)), file_(std::move(file)), prefix_(std::move(prefix)) {}

Config Config::read(const std::filesystem::path& path) {
  auto object = std::make_shared<const Json>(read_json_file(path, ErrorCode::kBadModel));
  if (!object->is_object()) throw Error(ErrorCode::kBadModel, "{}: not an object", path.string());
  return {std::move(object), path.string(), ""};
}

Config Config::read_if_present(const std::filesystem::path& path) {
  std::error_code error;
  return exists(path, error) ? read(path) : Config(empty_object(), path.string(), "");
}

Config Config::of(std::shared_ptr<const Json> object, std::string file) {
  return {std::move(object), std::move(file), ""};
}

Config Config::with_defaults(std::string_view defaults) const {
  Json merged = parse_json(defaults, "the defaults");
  merged.update(*object_);
  return {std::make_shared<const Json>(std::move(merged)), file_, prefix_};
}

const Json* Config::find(std::string_view key) const { return find_member(*object_, key); }

Config Config::section(std::string_view key) const {
  const Json* value = find(key);
  if (value != nullptr && !value->is_object()) throw fault(key, "is not an object");
  return {value != nullptr ? std::shared_ptr<const Json>(object_, value) : empty_object(), file_,
          fmt::format("{}{}.", prefix_, key)};
}

template <typename T>
T Config::typed(std::string_view key, const Json& value) const {
  std::optional<T> given = value_as<T>(value);
  if (!given) throw fault(key, fmt::format("must be {}, not {}", kind_of<T>(), quote(value)));
  return *std::move(given);
}

template <typename T>
T Config::one(std::string_view key, std::optional<T> fallback) const {
  if (const Json* value = find(key)) return typed<T>(key, *value);
  if (!fallback) throw fault(key, "is missing");
  return *std::move(fallback);
}

template <typename T>
std::vector<T> Config::many(std::string_view key) const {
  const Json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_array()) return {typed<T>(key, *value)};
  std::vector<T> items;
  for (const Json& item : *value) items.push_back(typed<T>(key, item));
  return items;
}

int64_t Config::size(std::string_view key, std::optional<int64_t> fallback) const {
  const int64_t value = one(key, fallback);
  if (value < 1 || value > kMaxSize) {
    throw fault(key, fmt::format("must be from 1 to {}, not {}", kMaxSize, value));
  }
  return value;
}

double Config::number(std::string_view key, std::optional<double> fallback) const {
  return one(key, fallback);
}

double Config::positive(std::string_view key, std::optional<double> fallback) const {
  const double value = one(key, fallback);
  if (value <= 0) throw fault(key, fmt::format("must be above 0, not {}", value));
  return value;
}

bool Config::flag(std::string_view key, bool fallback) const { return one<bool>(key, fallback); }

std::string Config::text(std::string_view key, std::optional<std::string> fallback) const {
  return one(key, std::move(fallback));
}

std::vector<int64_t> Config::integers(std::string_view key) const { return many<int64_t>(key); }
std::vector<bool> Config::flags(std::string_view key) const { return many<bool>(key); }
std::vector<double> Config::numbers(std::string_view key) const { return many<double>(key); }
std::vector<std::string> Config::texts(std::string_view key) const {
  return many<std::string>(key);
}

void Config::require_size(std::string_view key, int64_t wanted) const {
  if (size(key, wanted) != wanted) throw unsupported(key, fmt::format("it must be {}", wanted));
}

Error Config::fault(std::string_view key, std::string_view complaint) const {
  return {ErrorCode::kBadModel, "{}: '{}{}' {}", file_, prefix_, key, complaint};
}

Error Config::unsupported(std::string_view key, std::string_view advice) const {
  const Json* value = find(key);
  return {ErrorCode::kUnsupported,
          "{}: '{}{}' is {}, which Minnow cannot run or convert{}{}",
          file_,
          prefix_,
          key,
          value != nullptr ? quote(*value) : "absent",
          advice.empty() ? "" : "; ",
          advice};
}

}  // namespace minnow::load
