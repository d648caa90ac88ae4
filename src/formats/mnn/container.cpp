#include "formats/mnn/container.h"

#include <algorithm>

#include "base/checked.h"
#include "base/error.h"
#include "base/lfs_pointer.h"
#include "base/mapped_file.h"
#include "formats/mnn/later_fields.h"

namespace minnow::mnn {
namespace {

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
  refuse_later_fields(net, graph);
  if (net.usage() == schema::Usage::StaticInference) {
    throw Error(ErrorCode::kUnsupported,
                "static models are not supported; convert it without --saveStaticModel");
  }
}

}  // namespace

Container::Container(std::filesystem::path graph, std::filesystem::path weights)
    : path_(std::move(graph)), weights_path_(std::move(weights)), graph_(MappedFile::open(path_)) {
  refuse_lfs_pointer(path_);
  refuse_lfs_pointer(weights_path_);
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

}  // namespace minnow::mnn
