#include "formats/mnn/container.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "base/mapped_file.h"

namespace minnow::mnn {
namespace {

using flatbuffers::Table;
using flatbuffers::TypeTable;

flatbuffers::voffset_t slot_position(size_t slot) {
  return static_cast<flatbuffers::voffset_t>(4 + 2 * slot);
}

void check_slots(const Table& table, const TypeTable& type) {
  const size_t vtable_bytes = flatbuffers::ReadScalar<flatbuffers::voffset_t>(table.GetVTable());
  for (size_t slot = type.num_elems; 4 + 2 * slot < vtable_bytes; ++slot) {
    if (!table.CheckField(slot_position(slot))) continue;
    throw Error(ErrorCode::kUnsupported,
                "field {} is set in a table that has only {} known fields; the file is damaged, or "
                "comes from a newer MNN than Minnow reads",
                slot, type.num_elems);
  }
}

// The table type that a union holds when its tag is `tag`; null if the schema lacks it.
const TypeTable* union_member(const TypeTable& type, uint8_t tag) {
  for (size_t i = 0; i < type.num_elems; ++i) {
    const auto reference = type.type_codes[i].sequence_ref;
    if (type.values[i] == tag && reference >= 0) return type.type_refs[reference]();
  }
  return nullptr;
}

void check_tree(const Table& table, const TypeTable& type) {
  if (&type == schema::OpaqueTypeTable()) return;
  check_slots(table, type);
  for (size_t slot = 0; slot < type.num_elems; ++slot) {
    const flatbuffers::TypeCode code = type.type_codes[slot];
    const auto position = slot_position(slot);
    if (code.base_type != flatbuffers::ET_SEQUENCE || !table.CheckField(position)) continue;
    const TypeTable* inner = type.type_refs[code.sequence_ref]();
    if (inner->st == flatbuffers::ST_UNION) {
      inner = union_member(*inner, table.GetField<uint8_t>(slot_position(slot - 1), 0));
      if (inner == nullptr) continue;
    }
    if (code.is_repeating == 0) {
      check_tree(*table.GetPointer<const Table*>(position), *inner);
      continue;
    }
    using Tables = flatbuffers::Vector<flatbuffers::Offset<Table>>;
    for (const Table* item : *table.GetPointer<const Tables*>(position)) check_tree(*item, *inner);
  }
}

void verify(const Bytes& graph) {
  const auto fault = [&] {
    return Error(ErrorCode::kBadModel,
                 "its {} bytes are not a whole MNN graph; it is truncated, damaged or of another "
                 "format",
                 graph.size());
  };
  if (graph.size() < 8 || graph.size() >= int64_t{FLATBUFFERS_MAX_BUFFER_SIZE}) throw fault();
  constexpr flatbuffers::uoffset_t kMaxDepth = 16;
  // A table takes four bytes at least, so more than this means that offsets are reused.
  const auto max_tables = static_cast<flatbuffers::uoffset_t>(graph.size() / 4);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(graph.data()), graph.size(),
                                 kMaxDepth, max_tables);
  if (!schema::VerifyNetBuffer(verifier)) throw fault();
  const schema::Net& net = *schema::GetNet(graph.data());
  if (size_of(net.ops()) == 0) throw fault();
  check_slots(reinterpret_cast<const Table&>(net), *schema::NetTypeTable());
  if (net.usage() == schema::Usage::StaticInference) {
    throw Error(ErrorCode::kUnsupported,
                "static models are not supported; convert it without --saveStaticModel");
  }
}

}  // namespace

Container::Container(std::filesystem::path graph, std::filesystem::path weights)
    : path_(std::move(graph)), weights_path_(std::move(weights)), graph_(MappedFile::open(path_)) {
  try {
    verify(graph_);
  } catch (const Error& error) {
    throw error.within(path_.string());
  }
  try {
    weights_ = Bytes(MappedFile::open(weights_path_));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotFound) throw;
  }
}

const Bytes& Container::weights() const {
  if (!weights_) {
    throw Error(ErrorCode::kNotFound, "the weight file {} is missing", weights_path_.string());
  }
  return *weights_;
}

std::optional<std::vector<Bytes>> Container::external_parts(
    const flatbuffers::Vector<int64_t>* external, int count) const {
  const std::vector<int64_t> fields = copy_of(external);
  if (fields.size() < 2) return std::nullopt;
  if (std::ranges::min(fields) < 0) {
    throw Error(ErrorCode::kBadModel, "it gives a negative offset or size in the weight file");
  }
  int64_t end = 0;
  for (const int64_t field : fields) end = checked_add(end, field);
  if (end > weights().size()) {
    throw Error(ErrorCode::kBadModel,
                "{} should have at least {} bytes but has {}; it is truncated or belongs to "
                "another graph",
                weights_path_.string(), end, weights().size());
  }
  std::vector<Bytes> parts(count);
  int64_t offset = fields[0];
  for (int i = 0; i < count && i + 1 < std::ssize(fields); ++i) {
    parts[i] = weights().slice(offset, fields[i + 1]);
    offset += fields[i + 1];
  }
  return parts;
}

void check_known_fields(const schema::Op& op) {
  check_tree(reinterpret_cast<const Table&>(op), *schema::OpTypeTable());
}

}  // namespace minnow::mnn
