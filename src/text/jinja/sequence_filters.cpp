#include <algorithm>
#include <array>
#include <charconv>

#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace minnow::text::jinja {
namespace {

constexpr size_t kOnlyByName = std::string_view::npos;

Value generator(Items items) { return {std::move(items), Value::Kind::kGenerator}; }

/// Follows a path such as "function.name" or "parts.0". An absent path gives the item itself.
Value follow(Value item, const Value& path) {
  if (path.is_absent()) return item;
  if (!path.is_text()) return get_item(item, path);
  for (const Value& step : split(path.text(), Text("."), -1)) {
    const std::string_view name = step.text().view();
    int64_t index = 0;
    const char* begin = name.data();
    const char* end = begin + name.size();
    const bool numeric = !name.empty() && std::from_chars(begin, end, index).ptr == end;
    item = get_item(item, numeric ? index : step);
  }
  return item;
}

Items follow_each(Items items, const Value& path) {
  for (Value& item : items) item = follow(item, path);
  return items;
}

/// What items are compared by: the attribute at `path`, in lower case unless asked otherwise.
Items comparison_keys(const Items& items, const Value& path, const Value& case_sensitive) {
  Items keys = follow_each(items, path);
  for (Value& key : keys) {
    if (key.is_text() && !case_sensitive.truth()) key = change_case(key.text(), LetterCase::kLower);
  }
  return keys;
}

/// For filters whose parameters from `first` on are `case_sensitive` and `attribute`.
Items comparison_keys(const Items& items, const Arguments& arguments, size_t first) {
  return comparison_keys(items, arguments.optional(first + 1, "attribute"),
                         arguments.optional(first, "case_sensitive"));
}

Items sorted_by(const Items& items, const Items& keys, const Value& reverse) {
  Items sorted;
  for (const size_t index : sorted_order(keys, reverse.truth())) sorted.push_back(items[index]);
  return sorted;
}

Arguments without_first(const Arguments& arguments, size_t count) {
  return {Items(arguments.positional.begin() + count, arguments.positional.end()), arguments.named};
}

Value length_filter(const Value& self, const Arguments& /*arguments*/) {
  return Value::count(length(self));
}

Value list(const Value& self, const Arguments& /*arguments*/) { return iterate(self); }

template <int64_t kIndex>
Value end_item(const Value& self, const Arguments& /*arguments*/) {
  return get_item(self.is_list_or_tuple() || self.is_text() ? self : iterate(self), kIndex);
}

Value reverse(const Value& self, const Arguments& /*arguments*/) {
  Items reversed = iterate(self);
  std::reverse(reversed.begin(), reversed.end());
  return self.is_text() ? join(reversed, {}) : generator(std::move(reversed));
}

Value items_filter(const Value& self, const Arguments& /*arguments*/) {
  return generator(self.is_undefined() ? Items() : entry_pairs(self.entries()));
}

Value join_filter(const Value& self, const Arguments& arguments) {
  Items pieces = follow_each(iterate(self), arguments.optional(1, "attribute"));
  for (Value& piece : pieces) piece = to_text(piece);
  return join(pieces, to_text(arguments.optional(0, "d")));
}

Value sort(const Value& self, const Arguments& arguments) {
  const Items items = iterate(self);
  return sorted_by(items, comparison_keys(items, arguments, 1), arguments.optional(0, "reverse"));
}

Value dictsort(const Value& self, const Arguments& arguments) {
  const Items pairs = entry_pairs(self.entries());
  const int64_t column = equal(arguments.optional(1, "by"), Text("value")) ? 1 : 0;
  return sorted_by(pairs, comparison_keys(pairs, column, arguments.optional(0, "case_sensitive")),
                   arguments.optional(2, "reverse"));
}

Value unique(const Value& self, const Arguments& arguments) {
  const Items items = iterate(self);
  const Items keys = comparison_keys(items, arguments, 0);
  Entries seen;
  Items kept;
  for (size_t i = 0; i < items.size(); ++i) {
    set_entry(seen, keys[i], {});
    if (seen.size() > kept.size()) kept.push_back(items[i]);
  }
  return generator(std::move(kept));
}

template <bool kLargest>
Value extreme(const Value& self, const Arguments& arguments) {
  const Items items = iterate(self);
  if (items.empty()) return {};
  return items[sorted_order(comparison_keys(items, arguments, 0), kLargest).front()];
}

Value sum(const Value& self, const Arguments& arguments) {
  Value total = arguments.optional(1, "start", int64_t{0});
  for (const Value& item : follow_each(iterate(self), arguments.optional(0, "attribute"))) {
    total = apply_operator(Operator::kAdd, total, item);
  }
  return total;
}

Value batch(const Value& self, const Arguments& arguments) {
  const int64_t size =
      std::clamp<int64_t>(arguments.required(0, "linecount").integer(), 1, kMaxRangeItems);
  const Value filler = arguments.optional(1, "fill_with");
  const Items items = iterate(self);
  Items batches;
  for (int64_t at = 0; at < std::ssize(items); at += size) {
    Items row(items.begin() + at, items.begin() + std::min<int64_t>(at + size, std::ssize(items)));
    if (!filler.is_absent()) row.resize(size, filler);
    batches.emplace_back(std::move(row));
  }
  return generator(std::move(batches));
}

Value map(const Value& self, const Arguments& arguments) {
  // The filter that is applied may be `map` again.
  thread_local int depth = 0;
  const DepthGuard guard(depth, kMaxSyntaxDepth);
  Items items = self.truth() ? iterate(self) : Items();
  if (arguments.positional.empty()) {
    items = follow_each(std::move(items), arguments.required(kOnlyByName, "attribute"));
    const Value otherwise = arguments.optional(kOnlyByName, "default");
    for (Value& item : items) {
      if (item.is_undefined() && !otherwise.is_absent()) item = otherwise;
    }
  } else {
    const Arguments rest = without_first(arguments, 1);
    for (Value& item : items)
      item = apply_filter(arguments.positional[0].text().view(), item, rest);
  }
  return generator(std::move(items));
}

template <bool kKeep, bool kByAttribute>
Value select(const Value& self, const Arguments& arguments) {
  const Value path = kByAttribute ? arguments.required(0, "attribute") : Value();
  const size_t test_at = kByAttribute ? 1 : 0;
  const bool has_test = test_at < arguments.positional.size();
  const Arguments rest = has_test ? without_first(arguments, test_at + 1) : Arguments();
  Items kept;
  for (const Value& item : self.truth() ? iterate(self) : Items()) {
    const Value subject = follow(item, path);
    const bool passes = has_test
                            ? apply_test(arguments.positional[test_at].text().view(), subject, rest)
                            : subject.truth();
    if (passes == kKeep) kept.push_back(item);
  }
  return generator(std::move(kept));
}

constexpr auto kSequenceFilters = std::to_array<NamedBuiltin>({
    {"batch", batch},
    {"count", length_filter},
    {"dictsort", dictsort},
    {"first", end_item<0>},
    {"items", items_filter},
    {"join", join_filter},
    {"last", end_item<-1>},
    {"length", length_filter},
    {"list", list},
    {"map", map},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"reverse", reverse},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
});

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_builtin(kSequenceFilters, name); }

}  // namespace minnow::text::jinja
