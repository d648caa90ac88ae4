#include "formats/gguf/metadata.h"

#include <cmath>
#include <set>
#include <type_traits>
#include <utility>

#include "base/json.h"
#include "base/utf8.h"

namespace minnow::gguf {
namespace {

constexpr uint32_t kFlag = 7;
constexpr uint32_t kText = 8;
constexpr uint32_t kList = 9;
constexpr uint64_t kMostKeys = 4096;
constexpr uint64_t kLongestList = 1 << 22;
constexpr int kDeepestList = 8;

Error key_fault(std::string_view key, std::string_view complaint) {
  return {ErrorCode::kBadModel, "'{}' {}", repair_utf8(key.substr(0, 200)), complaint};
}

// Returns what `use` makes of a zero of the C++ type that stores a number or a flag.
template <typename Use>
auto with_number_type(uint32_t type, const Use& use) {
  switch (type) {
    case 0:
    case kFlag: return use(uint8_t{});
    case 1: return use(int8_t{});
    case 2: return use(uint16_t{});
    case 3: return use(int16_t{});
    case 4: return use(uint32_t{});
    case 5: return use(int32_t{});
    case 6: return use(float{});
    case 10: return use(uint64_t{});
    case 11: return use(int64_t{});
    case 12: return use(double{});
    default:
      throw Error(ErrorCode::kBadModel, "its header is damaged: a value has the unknown type {}",
                  type);
  }
}

// A number that is not finite becomes its name, so that whoever needs it refuses it.
Json read_single(uint32_t type, Cursor& cursor) {
  if (type == kText) return repair_utf8(cursor.text());
  if (type == kFlag) return cursor.number<uint8_t>() != 0;
  return with_number_type(type, [&]<typename Number>(Number) {
    const auto value = cursor.number<Number>();
    if constexpr (std::is_floating_point_v<Number>) {
      if (!std::isfinite(value)) return Json(fmt::format("{}", value));
    }
    return Json(value);
  });
}

void skip_items(uint32_t type, uint64_t count, Cursor& cursor, int depth) {
  if (type == kText) {
    for (uint64_t i = 0; i < count; ++i) cursor.text();
  } else if (type != kList) {
    cursor.take(count, with_number_type(type, [](auto zero) { return sizeof zero; }));
  } else if (depth == kDeepestList) {
    throw Error(ErrorCode::kBadModel, "its lists are nested more than {} deep", kDeepestList);
  } else {
    for (uint64_t i = 0; i < count; ++i) {
      const auto inner = cursor.number<uint32_t>();
      skip_items(inner, cursor.number<uint64_t>(), cursor, depth + 1);
    }
  }
}

}  // namespace

Metadata::Metadata(const Bytes& file, Cursor& cursor, uint64_t count) {
  if (count > kMostKeys) {
    throw Error(ErrorCode::kBadModel, "it has {} keys; the limit is {}", count, kMostKeys);
  }
  Json sections = Json::object();
  std::set<std::string_view> seen;
  for (uint64_t i = 0; i < count; ++i) {
    const std::string_view key = cursor.text();
    if (!seen.insert(key).second) throw key_fault(key, "is there twice");
    const auto type = cursor.number<uint32_t>();
    Json value = type == kList ? read_list(key, file, cursor) : read_single(type, cursor);
    if (const size_t stop = key.find('.'); stop != std::string_view::npos) {
      sections[std::string(key.substr(0, stop))][std::string(key.substr(stop + 1))] =
          std::move(value);
    }
  }
  settings_ = std::make_shared<const Json>(std::move(sections));
}

Json Metadata::read_list(std::string_view key, const Bytes& file, Cursor& cursor) {
  const auto type = cursor.number<uint32_t>();
  const auto count = cursor.number<uint64_t>();
  if (count > kLongestList) {
    throw key_fault(key, fmt::format("has {} items; the limit is {}", count, kLongestList));
  }
  Cursor items = cursor;
  skip_items(type, count, cursor, 1);
  lists_[std::string(key)] = {type, count,
                              file.slice(items.offset(), cursor.offset() - items.offset())};
  if (type == kText || type == kList || count > kLongestSetting) return {};
  Json values = Json::array();
  for (uint64_t i = 0; i < count; ++i) values.push_back(read_single(type, items));
  return values;
}

std::vector<std::string_view> Metadata::texts(std::string_view key) const {
  const auto found = lists_.find(key);
  if (found == lists_.end()) return {};
  const List& list = found->second;
  if (list.type != kText) throw key_fault(key, "is not a list of strings");
  Cursor cursor(list.items.span());
  std::vector<std::string_view> items(list.count);
  for (std::string_view& item : items) item = cursor.text();
  return items;
}

std::vector<double> Metadata::numbers(std::string_view key) const {
  const auto found = lists_.find(key);
  if (found == lists_.end()) return {};
  const List& list = found->second;
  if (list.type == kText || list.type == kList) throw key_fault(key, "is not a list of numbers");
  Cursor cursor(list.items.span());
  return with_number_type(list.type, [&]<typename Number>(Number) {
    std::vector<double> items(list.count);
    for (double& item : items) {
      item = static_cast<double>(cursor.number<Number>());
      if (std::isnan(item)) throw key_fault(key, "has an item that is not a number");
    }
    return items;
  });
}

}  // namespace minnow::gguf
