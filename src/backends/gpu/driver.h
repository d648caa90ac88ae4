#pragma once

#include <array>
#include <atomic>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// All that the GPU back end asks of OpenCL or Vulkan.

namespace minnow::gpu {

/// In order of preference.
enum class DeviceKind : uint8_t { kDiscrete, kIntegrated, kSoftware };

struct DeviceInfo {
  std::string backend;  // "opencl" or "vulkan".
  std::string name;
  std::string driver;  // Its version.
  DeviceKind kind = DeviceKind::kSoftware;
  int64_t memory_bytes = 0;
  int64_t max_buffer_bytes = 0;
  int max_threads = 0;       // In a work-group,
  int shared_bytes = 16384;  // likewise.

  // What variants need. Zero or false means that the device lacks it.
  int subgroup_size = 0;        // The least in which it shuffles.
  bool has_dots = false;        // Of four packed bytes.
  int matrix_side = 0;          // Of square cooperative matrices of halves, with fp32 sums.
  int matrix_threads = 0;       // That share one.
  int64_t max_image_bytes = 0;  // Of a buffer that is read as an image.
  bool borrows_memory = false;  // Whether Driver::borrow() may succeed.
};

/// Device memory. It may outlive its driver, and any thread may drop it.
class Buffer {
 public:
  explicit Buffer(int64_t bytes) : bytes_(bytes) { all_bytes_ += bytes_; }
  virtual ~Buffer() { all_bytes_ -= bytes_; }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  [[nodiscard]] int64_t bytes() const { return bytes_; }
  /// No other buffer has had it, though one may have had this address.
  [[nodiscard]] uint64_t serial() const { return serial_; }
  /// Of every buffer in the process, since each model opens the same GPU for itself.
  [[nodiscard]] static int64_t all_bytes() { return all_bytes_; }

 private:
  static inline std::atomic<int64_t> all_bytes_{0};
  static inline std::atomic<uint64_t> made_{0};

  int64_t bytes_;
  uint64_t serial_ = ++made_;
};
using BufferPtr = std::shared_ptr<Buffer>;

/// One compiled form of a file of kernels/.
struct Kernel {
  std::string_view name;  // A literal.
  std::array<int, 7> variant{};
  int threads = 64;
  bool image = false;  // Whether it reads its second input through an image.

  friend auto operator<=>(const Kernel&, const Kernel&) = default;
};

constexpr int kInputs = 6;
constexpr int kOutputs = 4;
constexpr int kBindings = kInputs + kOutputs + 2;
constexpr int kMaxGroups = 65535;  // In one launch.
constexpr size_t kParameterBytes = 124;

struct Launch {
  Kernel kernel;
  int32_t first_group = 0;
  int32_t groups = 0;
  std::array<BufferPtr, kInputs> inputs;  // Null where the kernel reads none.
  std::array<BufferPtr, kOutputs> outputs;
  std::array<std::byte, kParameterBytes> parameters{};
  size_t parameter_bytes = 0;
};

// No transfer is empty.

struct Upload {
  BufferPtr to;
  int64_t sent_at = 0;  // In Batch::sent.
  int64_t bytes = 0;
};

struct Copy {
  BufferPtr from;
  BufferPtr to;
  int64_t bytes = 0;
  int64_t from_at = 0;
  int64_t to_at = 0;
};

struct Download {
  BufferPtr from;
  std::span<std::byte> to;
  int64_t from_at = 0;
};

using Command = std::variant<Upload, Copy, Launch, Download>;

/// Commands that run one after another.
struct Batch {
  std::vector<Command> commands;
  std::vector<std::byte> sent;
  BufferPtr table;
  BufferPtr status;

  /// What a launch binds, in the order of kernels/common/prelude.kernel.
  [[nodiscard]] std::array<const Buffer*, kBindings> bindings(const Launch& launch) const;
};

/// A device that is open. Want of memory throws kOutOfMemory, and any other failure kIo.
class Driver {
 public:
  virtual ~Driver() = default;

  [[nodiscard]] virtual const DeviceInfo& info() const = 0;
  /// Where what was learned of this device, driver and set of kernels is kept; it may be empty.
  [[nodiscard]] virtual const std::filesystem::path& cache_dir() const = 0;

  /// Any thread may call it at any time.
  [[nodiscard]] virtual BufferPtr allocate(int64_t bytes) = 0;

  /// A buffer that only kernels use, and only read, whose memory is `bytes` themselves. It keeps
  /// their `owner`. Null if the driver declines.
  [[nodiscard]] virtual BufferPtr borrow(std::span<const std::byte> bytes,
                                         std::shared_ptr<const void> owner) = 0;

  // Of these two, one call at a time. They compile the kernels that are new.

  /// Whether this kernel may have so many threads; its registers can allow fewer than max_threads.
  [[nodiscard]] virtual bool allows(const Kernel& kernel) = 0;
  /// Submits the batch and waits for it.
  virtual void run(const Batch& batch) = 0;
};

/// A driver's entry points. Both throw kUnsupported, with the reason, if there is no device.
struct Api {
  std::string_view name;
  std::vector<DeviceInfo> (*list_devices)();
  /// By its place in the list. Compiled kernels are kept under `cache_root`, unless that is empty.
  std::shared_ptr<Driver> (*open)(size_t device, const std::filesystem::path& cache_root);
};

}  // namespace minnow::gpu
