#include "backends/cpu/cpu_backend.h"

#include <algorithm>

#include "backends/cpu/executable.h"
#include "base/memory.h"
#include "base/per_process.h"

namespace minnow {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(Isa isa, std::shared_ptr<cpu::Workers> workers)
      : isa_(isa), workers_(std::move(workers)) {}

  [[nodiscard]] std::string name() const override { return "cpu"; }
  [[nodiscard]] std::string device() const override { return std::string(isa_name(isa_)); }
  [[nodiscard]] int threads() const override { return workers_->size(); }
  [[nodiscard]] int64_t free_bytes() const override { return available_memory(); }
  [[nodiscard]] std::vector<Target> targets() const override {
    return {{.name = name(), .applies_updates = true}};
  }

  [[nodiscard]] std::shared_ptr<const Executable> load(Program program,
                                                       const LoadOptions& options) override {
    return std::make_shared<cpu::CpuExecutable>(std::move(program), options, isa_, workers_);
  }

  void in_one_turn(FunctionRef<void()> work) override {
    const cpu::Turn turn(*workers_);
    work();
  }

 private:
  Isa isa_;
  std::shared_ptr<cpu::Workers> workers_;
};

struct CommonCrew {
  std::shared_ptr<cpu::Crew> crew = std::make_shared<cpu::Crew>();
};

}  // namespace

std::shared_ptr<Backend> make_cpu_backend(const CpuOptions& options) {
  const Isa isa = options.isa ? *options.isa : default_isa();
  if (std::ranges::find(supported_isas(), isa) == supported_isas().end()) {
    throw Error(ErrorCode::kUnsupported, "this CPU cannot run the {} kernels", isa_name(isa));
  }
  auto workers = std::make_shared<cpu::Workers>(
      options.threads != 0 ? options.threads : default_thread_count(), options.decode_threads,
      options.shares_threads ? per_process<CommonCrew>().crew : std::make_shared<cpu::Crew>());
  return std::make_shared<CpuBackend>(isa, std::move(workers));
}

}  // namespace minnow
