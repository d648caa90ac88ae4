#include "backends/gpu/launch_list.h"

#include <algorithm>

namespace minnow::gpu {
namespace {

// Every batch begins by filling the table and zeroing the status word.
constexpr size_t kOpeningCommands = 2;

constexpr size_t kLongUploadBytes = 32 << 20;

void check_status(uint32_t status) {
  if (status == kBadIndex) throw Error(ErrorCode::kBadModel, "an index is outside its axis");
  if (status == kSmallSubgroup) {
    throw Error(
        ErrorCode::kUnsupported,
        "the driver's subgroups are smaller than it says; set MINNOW_GPU_VARIANTS=gemv-64x8x2");
  }
  if (status != 0) {
    throw Error(ErrorCode::kNumeric,
                "a key or value is not finite, or is more than its cache holds (65504 for fp16); "
                "try an fp32 cache");
  }
}

}  // namespace

Upload LaunchList::stage(const BufferPtr& to, int64_t bytes) {
  const int64_t at = round_up(std::ssize(batch_.sent), 16);
  batch_.sent.resize(at + bytes);
  return {to, at, bytes};
}

std::span<std::byte> LaunchList::upload(const BufferPtr& to, int64_t bytes) {
  if (bytes > 0) batch_.commands.emplace_back(stage(to, bytes));
  return std::span(batch_.sent).last(bytes);
}

BufferPtr LaunchList::upload(std::span<const float> values) {
  if (values.empty()) return nullptr;
  BufferPtr buffer = device_.allocate(values.size_bytes());
  std::memcpy(upload(buffer, values.size_bytes()).data(), values.data(), values.size_bytes());
  return buffer;
}

void LaunchList::copy(Copy copy) {
  if (copy.bytes > 0) batch_.commands.emplace_back(std::move(copy));
}

void LaunchList::download(const BufferPtr& from, std::span<std::byte> to, int64_t from_at) {
  if (!to.empty()) batch_.commands.emplace_back(Download{from, to, from_at});
}

int64_t LaunchList::table_entry(const void* key, FunctionRef<void(std::vector<uint32_t>&)> add) {
  const auto [entry, is_new] = entries_.emplace(key, std::ssize(table_));
  if (is_new) add(table_);
  return entry->second;
}

void LaunchList::add_launches(const Kernel& kernel, int64_t groups,
                              std::span<const std::byte> parameters, const Bound& buffers,
                              int64_t group_work) {
  const int64_t most_groups =
      std::clamp<int64_t>(device_.most_work() / std::max<int64_t>(group_work, 1), 1, kMaxGroups);
  // Pieces of one size leave none too small to fill the device.
  const int64_t piece = ceil_div(groups, std::max<int64_t>(ceil_div(groups, most_groups), 1));
  for (int64_t first = 0; first < groups; first += piece) {
    const int64_t count = std::min(groups - first, piece);
    if (work_ + count * group_work > device_.most_work()) run_commands();
    work_ += count * group_work;
    Launch launch{.kernel = kernel,
                  .first_group = Int(first).value,
                  .groups = static_cast<int32_t>(count),
                  .inputs = buffers.inputs,
                  .outputs = buffers.outputs,
                  .parameter_bytes = parameters.size()};
    std::ranges::copy(parameters, launch.parameters.begin());
    batch_.commands.emplace_back(std::move(launch));
  }
}

void LaunchList::submit_if_large() {
  if (batch_.sent.size() >= kLongUploadBytes) run_commands();
}

void LaunchList::submit() {
  run_commands();
  clear();
}

// The table stays, since a step may be halfway through the launches that use it.
void LaunchList::run_commands() {
  if (batch_.commands.size() == kOpeningCommands) return;
  if (table_.empty()) table_.push_back(0);
  const int64_t table_bytes = std::ssize(table_) * sizeof(uint32_t);
  const Upload table = stage(device_.ensure(batch_.table, table_bytes), table_bytes);
  std::memcpy(batch_.sent.data() + table.sent_at, table_.data(), table_bytes);
  batch_.commands[0] = table;
  batch_.commands[1] = stage(device_.ensure(batch_.status, sizeof status_), sizeof status_);
  download(batch_.status, std::as_writable_bytes(std::span(&status_, 1)));
  ++submissions_;
  device_.run(batch_);
  drop_commands();
  check_status(status_);
}

void LaunchList::clear() {
  drop_commands();
  table_.clear();
  entries_.clear();
}

void LaunchList::drop_commands() {
  batch_.commands.clear();
  batch_.commands.resize(kOpeningCommands);
  batch_.sent.clear();
  work_ = 0;
}

}  // namespace minnow::gpu
