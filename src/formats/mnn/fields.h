#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "formats/mnn/schema_generated.h"

// Any vector or string of a FlatBuffer may be absent. These read an absent one as empty.

namespace minnow::mnn {

/// The `biz_code` of the graphs that Minnow writes.
inline constexpr const char* kMinnowsCode = "minnow";

template <typename T>
[[nodiscard]] int size_of(const flatbuffers::Vector<T>* vector) {
  return vector != nullptr ? static_cast<int>(vector->size()) : 0;
}

[[nodiscard]] inline std::string_view text_of(const flatbuffers::String* text) {
  return text != nullptr ? std::string_view(text->c_str(), text->size()) : std::string_view();
}

/// The numbers need not be aligned, which the verifier does not check.
template <typename T>
[[nodiscard]] std::vector<T> copy_of(const flatbuffers::Vector<T>* vector) {
  std::vector<T> values(size_of(vector));
  if (!values.empty()) std::memcpy(values.data(), vector->Data(), values.size() * sizeof(T));
  return values;
}

/// The tables or strings of a vector.
template <typename T>
[[nodiscard]] std::vector<const T*> items_of(
    const flatbuffers::Vector<flatbuffers::Offset<T>>* vector) {
  std::vector<const T*> items(size_of(vector));
  for (size_t i = 0; i < items.size(); ++i) items[i] = vector->Get(i);
  return items;
}

}  // namespace minnow::mnn
