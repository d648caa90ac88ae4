#include "backends/cpu/cpu_backend.h"

#include <algorithm>

#include "backends/cpu/executable.h"

namespace minnow {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, int decode_threads, Isa isa)
      : isa_(isa), workers_(std::make_shared<cpu::Workers>(threads, decode_threads)) {}

  [[nodiscard]] std::string name() const override { return "cpu"; }
  [[nodiscard]] std::string device() const override { return std::string(isa_name(isa_)); }
  [[nodiscard]] int threads() const override { return workers_->size(); }
  [[nodiscard]] std::vector<Target> targets() const override { return {{.name = name()}}; }

  [[nodiscard]] std::shared_ptr<const Executable> load(Program program,
                                                       const LoadOptions& options) override {
    return std::make_shared<cpu::CpuExecutable>(std::move(program), options, isa_, workers_);
  }

 private:
  Isa isa_;
  std::shared_ptr<cpu::Workers> workers_;
};

}  // namespace

std::shared_ptr<Backend> make_cpu_backend(const CpuOptions& options) {
  const Isa isa = options.isa ? *options.isa : default_isa();
  if (std::ranges::find(supported_isas(), isa) == supported_isas().end()) {
    throw Error(ErrorCode::kUnsupported, "this CPU cannot run the {} kernels", isa_name(isa));
  }
  return std::make_shared<CpuBackend>(
      options.threads != 0 ? options.threads : default_thread_count(), options.decode_threads, isa);
}

}  // namespace minnow
