#include "backends/gpu/driver_support.h"

#include "base/files.h"
#include "base/hash.h"

namespace minnow::gpu {
namespace {

// Drivers do not all survive a damaged binary, so each entry begins with its own hash.
std::string cache_header(std::string_view contents) {
  return fmt::format("minnow-gpu 1 {:016x}\n", hash_text(contents));
}

}  // namespace

std::array<const Buffer*, kBindings> Batch::bindings(const Launch& launch) const {
  // Every binding needs some buffer.
  std::array<const Buffer*, kBindings> buffers{};
  auto* next = buffers.data();
  for (const BufferPtr& input : launch.inputs) *next++ = (input ? input : table).get();
  for (const BufferPtr& output : launch.outputs) *next++ = (output ? output : status).get();
  next[0] = table.get();
  next[1] = status.get();
  return buffers;
}

void* open_library(os::Library which) {
  if (void* library = os::load_library(which)) return library;
  throw Error(ErrorCode::kUnsupported, "{} cannot be loaded; install the GPU's driver",
              os::library_names(which).front());
}

void* find_symbol(void* library, const char* name) {
  if (void* symbol = os::find_symbol(library, name)) return symbol;
  throw Error(ErrorCode::kUnsupported, "the driver has no {}", name);
}

Error out_of_memory(const DeviceInfo& device, std::string_view call) {
  return {ErrorCode::kOutOfMemory,
          "{} is out of memory ({}); try a smaller model, context or picture, or the CPU",
          device.name, call};
}

Error device_failure(const DeviceInfo& device, std::string_view call, int code) {
  return {ErrorCode::kIo,
          "{} failed or was lost: {} returned {}; load the model again, or use the CPU",
          device.name, call, code};
}

std::filesystem::path cache_folder(const std::filesystem::path& root, const DeviceInfo& device,
                                   uint64_t kernels) {
  if (root.empty()) return {};
  return root / fmt::format("{}-{:016x}", device.backend,
                            hash_text(device.name, hash_text(device.driver, kernels)));
}

std::optional<std::string> read_cached(const std::filesystem::path& folder, std::string_view name) {
  std::error_code ignored;
  if (folder.empty() || !std::filesystem::is_regular_file(folder / name, ignored)) return {};
  try {
    const std::string stored = read_file(folder / name);
    std::string contents = stored.substr(stored.find('\n') + 1);
    if (stored.starts_with(cache_header(contents))) return contents;
    return {};
  } catch (const Error&) {
    return {};
  }
}

void write_cached(const std::filesystem::path& folder, std::string_view name,
                  std::string_view contents) {
  if (folder.empty()) return;
  try {
    make_folders(folder);
    write_file(folder / name, cache_header(contents).append(contents));
  } catch (const Error&) {
    return;
  }
}

}  // namespace minnow::gpu
