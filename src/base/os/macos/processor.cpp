#include "base/os/processor.h"

#include <pthread.h>
#include <pthread/qos.h>

#include <algorithm>
#include <array>
#include <future>

#include "base/cpu_features.h"
#include "base/os/macos/sysctl.h"
#include "base/os/posix/signals.h"

namespace minnow {

// Level 0 is that of the performance cores. A Mac with one kind of core may have no levels.
int default_thread_count() {
  const int64_t fast = os::kernel_number("hw.perflevel0.physicalcpu");
  return std::max(1, static_cast<int>(fast > 0 ? fast : os::kernel_number("hw.physicalcpu")));
}

namespace os {

ArmFeatures arm_features() {
  return {.dotprod = kernel_number("hw.optional.arm.FEAT_DotProd") != 0,
          .i8mm = kernel_number("hw.optional.arm.FEAT_I8MM") != 0};
}

std::string processor_name() {
  std::array<char, 256> name{};
  size_t size = name.size() - 1;
  sysctlbyname("machdep.cpu.brand_string", name.data(), &size, nullptr, 0);
  return name.data();
}

void lower_thread_priority() {
  refuse_terminal_signals();
  pthread_set_qos_class_self_np(QOS_CLASS_UTILITY, 0);
}

int thread_priority() { return static_cast<int>(qos_class_self()); }

// A thread cannot choose its core. The system prefers performance cores for the higher classes.
void become_worker(int priority, int /*threads*/) {
  refuse_terminal_signals();
  const bool gives_way = priority == QOS_CLASS_UTILITY || priority == QOS_CLASS_BACKGROUND;
  pthread_set_qos_class_self_np(
      gives_way ? static_cast<qos_class_t>(priority) : QOS_CLASS_USER_INITIATED, 0);
}

void with_deep_stack(FunctionRef<void()> work) {
  std::packaged_task<void()> task([&] { work(); });
  std::future<void> result = task.get_future();
  const auto run = [](void* given) -> void* {
    (*static_cast<std::packaged_task<void()>*>(given))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{8} << 20);
  pthread_attr_set_qos_class_np(&attributes, qos_class_self(), 0);
  pthread_t thread{};
  const int failure = pthread_create(&thread, &attributes, run, &task);
  pthread_attr_destroy(&attributes);
  if (failure != 0) return work();  // Most work needs little of the stack.
  pthread_join(thread, nullptr);
  result.get();
}

}  // namespace os
}  // namespace minnow
