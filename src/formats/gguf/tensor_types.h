#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "graph/matrix.h"

// The types of GGUF's tensors, by the numbers that files give them.

namespace minnow::gguf {

/// One that Minnow reads.
struct TensorType {
  std::string_view name;
  Storage storage = Storage::kQuantised;
  Quantisation quantisation;  // Only for kQuantised.

  /// The length of a row is a multiple of this.
  [[nodiscard]] int64_t unit() const;
  /// Of so many weights, in whole units.
  [[nodiscard]] int64_t bytes_of(int64_t weights) const;
};

/// Null if Minnow does not read it.
[[nodiscard]] const TensorType* find_type(uint32_t number);

/// Such as "Q3_K", for any number.
[[nodiscard]] std::string type_name(uint32_t number);

/// A list for messages.
[[nodiscard]] std::string readable_types();

}  // namespace minnow::gguf
