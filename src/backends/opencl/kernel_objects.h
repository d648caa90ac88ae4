#pragma once

#include <list>
#include <map>
#include <optional>

#include "backends/opencl/library.h"

namespace minnow::gpu::opencl {

/// The kernel objects of one built program. An object remembers its arguments, so there is one for
/// each set of buffers, and a launch that comes again sets none.
class KernelObjects {
 public:
  /// What a launch binds: Batch::bindings(), and then any image.
  struct Bindings {
    std::array<uint64_t, kBindings> serials{};
    std::array<cl_mem, kBindings + 1> memories{};
  };

  /// Several for each layer of the deepest models. Beyond it, the longest unused is given new
  /// arguments.
  static constexpr size_t kMostObjects = 512;

  /// The device outlives it.
  KernelObjects(const FoundDevice& device, Owned<cl_program> program);

  /// The most that a work-group may have.
  [[nodiscard]] size_t max_threads() const { return max_threads_; }

  /// An object with the launch's arguments. It is to be enqueued before the next call.
  [[nodiscard]] cl_kernel prepare(const Launch& launch, const Bindings& bindings);

 private:
  using Serials = std::array<uint64_t, kBindings>;

  // Each argument is zero or empty unless it is known to be set.
  struct Object {
    Owned<cl_kernel> kernel;
    Serials serials{};
    std::optional<std::array<std::byte, kParameterBytes>> parameters;
    std::optional<int32_t> first_group;
  };

  [[nodiscard]] Object create() const;
  void set(const Object& object, size_t index, const void* value, size_t bytes) const;
  /// Gives them to a new object, or to the last.
  void bind_another(const Bindings& bindings, bool has_image);

  const FoundDevice& device_;
  Owned<cl_program> program_;
  size_t max_threads_ = 0;
  std::list<Object> objects_;  // The latest used comes first.
  std::map<Serials, std::list<Object>::iterator> by_serials_;
};

}  // namespace minnow::gpu::opencl
