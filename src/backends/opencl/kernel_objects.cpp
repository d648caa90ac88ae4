#include "backends/opencl/kernel_objects.h"

#include <utility>

namespace minnow::gpu::opencl {

KernelObjects::KernelObjects(const FoundDevice& device, Owned<cl_program> program)
    : device_(device), program_(std::move(program)) {
  objects_.push_back(create());
  device_.check(cl().GetKernelWorkGroupInfo(objects_.back().kernel.get(), device_.id,
                                            CL_KERNEL_WORK_GROUP_SIZE, sizeof max_threads_,
                                            &max_threads_, nullptr),
                "clGetKernelWorkGroupInfo");
}

KernelObjects::Object KernelObjects::create() const {
  cl_int code = CL_SUCCESS;
  Object object{Owned<cl_kernel>(cl().CreateKernel(program_.get(), "run", &code))};
  device_.check(code, "clCreateKernel");
  return object;
}

void KernelObjects::set(const Object& object, size_t index, const void* value, size_t bytes) const {
  device_.check(cl().SetKernelArg(object.kernel.get(), index, bytes, value), "clSetKernelArg");
}

// An object may name buffers that are gone. It does not hold them, and since no serial comes twice,
// it is not enqueued again before they are replaced.
void KernelObjects::bind_another(const Bindings& bindings, bool has_image) {
  const bool all_are_bound = by_serials_.size() == objects_.size();
  if (all_are_bound && objects_.size() < kMostObjects) objects_.push_back(create());
  Object& object = objects_.back();
  by_serials_.erase(std::exchange(object.serials, {}));
  for (size_t i = 0; i < kBindings + (has_image ? 1U : 0U); ++i) {
    set(object, i, static_cast<const void*>(&bindings.memories[i]), sizeof(cl_mem));
  }
  by_serials_.emplace(bindings.serials, std::prev(objects_.end()));
  object.serials = bindings.serials;
}

cl_kernel KernelObjects::prepare(const Launch& launch, const Bindings& bindings) {
  if (!by_serials_.contains(bindings.serials)) bind_another(bindings, launch.kernel.image);
  objects_.splice(objects_.begin(), objects_, by_serials_.at(bindings.serials));
  Object& object = objects_.front();
  const size_t index = kBindings + (launch.kernel.image ? 1 : 0);
  if (object.parameters != launch.parameters) {
    object.parameters.reset();
    set(object, index, launch.parameters.data(), launch.parameter_bytes);
    object.parameters = launch.parameters;
  }
  if (object.first_group != launch.first_group) {
    object.first_group.reset();
    set(object, index + 1, &launch.first_group, sizeof launch.first_group);
    object.first_group = launch.first_group;
  }
  return object.kernel.get();
}

}  // namespace minnow::gpu::opencl
