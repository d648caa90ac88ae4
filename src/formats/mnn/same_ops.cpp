#include "formats/mnn/same_ops.h"

#include <flatbuffers/minireflect.h>

#include <cstring>

#include "formats/mnn/reflection.h"

namespace minnow::mnn {
namespace {

// One field of two tables of one type, both of which have it.
struct FieldPair {
  const flatbuffers::Table& a;
  const flatbuffers::Table& b;
  flatbuffers::voffset_t position;

  template <typename T>
  [[nodiscard]] std::pair<const T*, const T*> targets() const {
    return {a.GetPointer<const T*>(position), b.GetPointer<const T*>(position)};
  }
};

bool may_differ(const flatbuffers::TypeTable& type, flatbuffers::voffset_t position) {
  if (&type == schema::SubGraphTypeTable()) {
    return position == schema::SubGraph::VT_NAME || position == schema::SubGraph::VT_TENSOR_NAMES;
  }
  if (&type == schema::ConvolutionTypeTable()) return position != schema::Convolution::VT_COMMON;
  return &type == schema::OpTypeTable() && position == schema::Op::VT_NAME;
}

bool same_tables(const flatbuffers::Table& a, const flatbuffers::Table& b,
                 const flatbuffers::TypeTable& type);

// For a field that holds a table, a union or a vector of tables.
bool same_inner_tables(const FieldPair& field, const flatbuffers::TypeTable& type, bool repeats) {
  using flatbuffers::Table;
  if (repeats) {
    const auto [a, b] = field.targets<flatbuffers::Vector<flatbuffers::Offset<Table>>>();
    bool same = a->size() == b->size();
    for (flatbuffers::uoffset_t i = 0; same && i < a->size(); ++i) {
      same = same_tables(*a->Get(i), *b->Get(i), type);
    }
    return same;
  }
  const flatbuffers::TypeTable* held = &type;
  if (type.st == flatbuffers::ST_UNION) {
    // The tag is the field before, and has been compared. No lowering reads an unknown member.
    const auto tag_position = static_cast<flatbuffers::voffset_t>(field.position - 2);
    held = union_member(type, field.a.GetField<uint8_t>(tag_position, 0));
    if (held == nullptr) return true;
  }
  const auto [a, b] = field.targets<Table>();
  return same_tables(*a, *b, *held);
}

// For a field that holds a number, a vector of numbers or a string.
bool same_plain_values(const FieldPair& field, flatbuffers::TypeCode code) {
  const auto kind = static_cast<flatbuffers::ElementaryType>(code.base_type);
  const bool is_text = kind == flatbuffers::ET_STRING;
  const size_t width = is_text ? 1 : flatbuffers::InlineSize(kind, nullptr);
  if (!is_text && code.is_repeating == 0) {
    return std::memcmp(field.a.GetAddressOf(field.position), field.b.GetAddressOf(field.position),
                       width) == 0;
  }
  const auto [a, b] = field.targets<flatbuffers::Vector<uint8_t>>();
  if (a->size() != b->size()) return false;
  // Lists of strings have no place in an expert, so only empty ones count as equal.
  if (is_text && code.is_repeating != 0) return a->size() == 0;
  return std::memcmp(a->Data(), b->Data(), a->size() * width) == 0;
}

bool same_tables(const flatbuffers::Table& a, const flatbuffers::Table& b,
                 const flatbuffers::TypeTable& type) {
  for (size_t slot = 0; slot < type.num_elems; ++slot) {
    const FieldPair field{a, b, slot_position(slot)};
    if (may_differ(type, field.position)) continue;
    if (a.CheckField(field.position) != b.CheckField(field.position)) return false;
    if (!a.CheckField(field.position)) continue;
    const flatbuffers::TypeCode code = type.type_codes[slot];
    const bool same =
        code.base_type == flatbuffers::ET_SEQUENCE
            ? same_inner_tables(field, *type.type_refs[code.sequence_ref](), code.is_repeating != 0)
            : same_plain_values(field, code);
    if (!same) return false;
  }
  return true;
}

}  // namespace

bool have_same_ops(const schema::SubGraph& a, const schema::SubGraph& b) {
  return same_tables(reinterpret_cast<const flatbuffers::Table&>(a),
                     reinterpret_cast<const flatbuffers::Table&>(b), *schema::SubGraphTypeTable());
}

}  // namespace minnow::mnn
