#include "backends/gpu/gpu_backend.h"

#include <algorithm>

#include "backends/gpu/device_trials.h"
#include "backends/gpu/executable.h"
#include "base/stopwatch.h"
#include "runtime/device_backend.h"

namespace minnow::gpu {
namespace {

class GpuBackend final : public DeviceBackend {
 public:
  explicit GpuBackend(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  [[nodiscard]] std::string name() const override { return device_->info().backend; }
  [[nodiscard]] std::string device() const override { return device_->info().name; }
  [[nodiscard]] int threads() const override { return device_->workers().size(); }
  [[nodiscard]] int64_t free_bytes() const override { return device_->free_bytes(); }
  [[nodiscard]] bool shares_memory() const override { return device_->shares_memory(); }

  [[nodiscard]] DeviceWeights weigh(const Program& program) const override {
    const bool has_experts = takes_experts(*device_, program.graph);
    DeviceWeights weights;
    for (const Node& node : program.graph.nodes) {
      if (node.as<op::Experts>() == nullptr) {
        weights.dense += packed_bytes(*device_, node);
      } else if (has_experts) {
        weights.experts += packed_bytes(*device_, node);
      }
    }
    return weights;
  }

  [[nodiscard]] std::vector<Target> targets() const override {
    const auto supports = [device = device_](const Graph& graph, const Node& node) {
      return has_kernels(*device, graph, node);
    };
    return {{name(), supports, device_->max_buffer_bytes()}, {.name = "cpu"}};
  }

  [[nodiscard]] std::shared_ptr<const Executable> load(Program program,
                                                       const LoadOptions& options) override {
    return std::make_shared<GpuExecutable>(std::move(program), options, device_);
  }

 private:
  std::shared_ptr<Device> device_;
};

}  // namespace

size_t best_device(std::span<const DeviceInfo> devices) {
  const auto rank = [](const DeviceInfo& device) {
    return std::pair(device.kind, -device.memory_bytes);
  };
  return std::ranges::min_element(devices, {}, rank) - devices.begin();
}

std::shared_ptr<Backend> make_gpu_backend(const std::shared_ptr<Driver>& driver, int threads,
                                          const Clock& clock) {
  auto device = std::make_shared<Device>(driver, threads != 0 ? threads : default_thread_count());
  auto backend = std::make_shared<GpuBackend>(device);
  const Stopwatch stopwatch;
  choose_variants(*backend, *device, clock ? clock : [&] { return stopwatch.seconds(); });
  return backend;
}

}  // namespace minnow::gpu
