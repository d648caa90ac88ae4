#pragma once

#include <cstddef>
#include <cstdint>

#include "formats/mnn/fields.h"

// For code that walks any table of the schema, by the descriptions that flatc generates.

namespace minnow::mnn {

/// Where a table's vtable lists its field number `slot`.
[[nodiscard]] inline flatbuffers::voffset_t slot_position(size_t slot) {
  return static_cast<flatbuffers::voffset_t>(4 + 2 * slot);
}

/// The table type that a union holds when its tag is `tag`; null if the schema lacks it.
[[nodiscard]] inline const flatbuffers::TypeTable* union_member(const flatbuffers::TypeTable& type,
                                                                uint8_t tag) {
  for (size_t i = 0; i < type.num_elems; ++i) {
    const auto reference = type.type_codes[i].sequence_ref;
    if (type.values[i] == tag && reference >= 0) return type.type_refs[reference]();
  }
  return nullptr;
}

}  // namespace minnow::mnn
