#include "base/os/processor.h"

#include <sched.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include <fstream>
#include <numeric>
#include <thread>
#include <vector>

#include "base/cpu_features.h"
#include "base/os/linux/cpu_topology.h"
#include "base/os/posix/signals.h"
#include "base/os/process.h"

namespace minnow {
namespace {

// The processors that the calling thread may run on.
std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
    }
    return cpus;
  }
  cpus.resize(std::thread::hardware_concurrency());
  std::iota(cpus.begin(), cpus.end(), 0);
  return cpus;
}

// What the calling thread was allowed before become_worker() narrowed that.
std::vector<int> phone_cpus() {
  static const std::vector<int> kAtFirst = allowed_cpus();
  std::vector<int> now = allowed_cpus();
  return now.size() > kAtFirst.size() ? now : kAtFirst;
}

}  // namespace

int default_thread_count() {
  return useful_threads("/", os::is_phone() ? phone_cpus() : allowed_cpus());
}

namespace os {

ArmFeatures arm_features() {
#if defined(__aarch64__)
  return {.dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0,
          .i8mm = (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0};
#else
  return {};
#endif
}

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (colon != std::string::npos &&
        (line.starts_with("model name") || line.starts_with("Hardware"))) {
      return line.substr(colon + 2);
    }
  }
  return {};
}

void lower_thread_priority() {
  refuse_terminal_signals();
  setpriority(PRIO_PROCESS, 0, thread_priority() + 10);
}

int thread_priority() { return getpriority(PRIO_PROCESS, 0); }

// A thread inherits its priority. Android moves one that has slept to an efficiency core, where it
// holds up the others.
void become_worker(int /*priority*/, int threads) {
  refuse_terminal_signals();
  if (!is_phone()) return;
  std::vector<int> cpus = without_little_cores("/", phone_cpus());
  if (std::ssize(cpus) < threads) cpus = phone_cpus();
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (const int cpu : cpus) CPU_SET(cpu, &chosen);
  sched_setaffinity(0, sizeof(chosen), &chosen);
}

void with_deep_stack(FunctionRef<void()> work) { work(); }

}  // namespace os
}  // namespace minnow
