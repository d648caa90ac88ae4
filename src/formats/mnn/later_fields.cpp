#include "formats/mnn/later_fields.h"

#include <algorithm>
#include <span>
#include <string>

#include "base/error.h"
#include "formats/mnn/reflection.h"

namespace minnow::mnn {
namespace {

using flatbuffers::Table;
using flatbuffers::TypeTable;
using flatbuffers::voffset_t;

/// A file stores no names. These are the additions that have been seen in MNN's source.
struct LaterField {
  const TypeTable* (*table)();
  size_t slot;
  const char* name;
};

constexpr LaterField kLaterFields[] = {
    {schema::RopeTypeTable, 6, "interleaved"},
    {schema::RopeTypeTable, 7, "norm_after"},
    {schema::AttentionTypeTable, 7, "softcap"},
};

std::string field_name(const TypeTable& type, size_t slot) {
  for (const LaterField& field : kLaterFields) {
    if (field.table() == &type && field.slot == slot) {
      return fmt::format("'{}' (field {})", field.name, slot);
    }
  }
  return fmt::format("field {}", slot);
}

class FieldChecker {
 public:
  explicit FieldChecker(const Bytes& file)
      : file_(reinterpret_cast<const uint8_t*>(file.data()), file.size()) {}

  void check_table(const Table& table, const TypeTable& type) const {
    for (size_t slot = type.num_elems; slot < slot_count(table); ++slot) {
      if (is_zero(table, slot)) continue;
      throw Error(ErrorCode::kUnsupported,
                  "{} is set in a table that has only {} known fields; the file comes from a newer "
                  "MNN than Minnow reads, or is damaged",
                  field_name(type, slot), type.num_elems);
    }
  }

  void check_tree(const Table& table, const TypeTable& type) const {
    if (&type == schema::OpaqueTypeTable()) return;
    check_table(table, type);
    for (size_t slot = 0; slot < type.num_elems; ++slot) {
      const flatbuffers::TypeCode code = type.type_codes[slot];
      const voffset_t position = slot_position(slot);
      if (code.base_type != flatbuffers::ET_SEQUENCE || !table.CheckField(position)) continue;
      const TypeTable& inner = *type.type_refs[code.sequence_ref]();
      if (inner.st == flatbuffers::ST_UNION) {
        check_parameters(*table.GetPointer<const Table*>(position), inner,
                         table.GetField<uint8_t>(slot_position(slot - 1), 0));
      } else if (code.is_repeating == 0) {
        check_tree(*table.GetPointer<const Table*>(position), inner);
      } else {
        using Tables = flatbuffers::Vector<flatbuffers::Offset<Table>>;
        for (const Table* item : *table.GetPointer<const Tables*>(position))
          check_tree(*item, inner);
      }
    }
  }

 private:
  // A kind of table that is newer than the schema has no known field, and has not been verified.
  void check_parameters(const Table& table, const TypeTable& kinds, uint8_t tag) const {
    if (const TypeTable* type = union_member(kinds, tag)) return check_tree(table, *type);
    if (tag <= static_cast<uint8_t>(schema::Parameters::MAX)) return;
    flatbuffers::Verifier verifier(file_.data(), file_.size());
    if (!table.VerifyTableStart(verifier)) {
      throw Error(ErrorCode::kBadModel, "its parameters are damaged");
    }
    check_table(table, *schema::OpaqueTypeTable());
  }

  static size_t slot_count(const Table& table) {
    const size_t vtable_bytes = flatbuffers::ReadScalar<voffset_t>(table.GetVTable());
    return std::max<size_t>(vtable_bytes / 2, 2) - 2;
  }

  // A table gives no field's width. The next field, or else the table's end, bounds it, and
  // padding is zero.
  [[nodiscard]] bool is_zero(const Table& table, size_t slot) const {
    constexpr size_t kWidestScalar = 8;
    const size_t begin = table.GetOptionalFieldOffset(slot_position(slot));
    if (begin == 0) return true;
    const auto* bytes = reinterpret_cast<const uint8_t*>(&table);
    const size_t table_bytes = flatbuffers::ReadScalar<voffset_t>(table.GetVTable() + 2);
    const size_t left_in_file = file_.size() - (bytes - file_.data());
    size_t end = std::min({begin + kWidestScalar, table_bytes, left_in_file});
    for (size_t other = 0; other < slot_count(table); ++other) {
      const size_t offset = table.GetOptionalFieldOffset(slot_position(other));
      if (offset > begin) end = std::min(end, offset);
    }
    return begin < end &&
           std::all_of(bytes + begin, bytes + end, [](uint8_t byte) { return byte == 0; });
  }

  std::span<const uint8_t> file_;
};

}  // namespace

void refuse_later_fields(const schema::Op& op, const Bytes& file) {
  FieldChecker(file).check_tree(reinterpret_cast<const Table&>(op), *schema::OpTypeTable());
}

void refuse_later_fields(const schema::Net& net, const Bytes& file) {
  FieldChecker(file).check_table(reinterpret_cast<const Table&>(net), *schema::NetTypeTable());
}

}  // namespace minnow::mnn
