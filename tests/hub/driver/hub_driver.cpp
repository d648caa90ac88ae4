// Calls the hub library for the tests against a mock hub: `hub_driver ACTION [NAME]`.
// Results go to standard output; progress, warnings and errors to standard error.

#include <csignal>
#include <cstdio>
#include <string_view>

#include "hub/hub.h"

namespace minnow::hub {
namespace {

CancelToken interrupt;

void run(std::string_view action, std::string_view name) {
  Settings settings = Settings::from_environment();
  settings.first_retry_s = 0.001;
  const Monitor monitor{
      [](const Progress& now) { fmt::print(stderr, "progress {} {}\n", now.done, now.total); },
      [](std::string_view warning) { fmt::print(stderr, "warning: {}\n", warning); }, &interrupt};
  if (action == "fetch") {
    fmt::print("{}\n", fetch(name, settings, monitor).string());
  } else if (action == "pull") {
    fmt::print("{}\n",
               download(plan_download(name, settings, monitor), settings, monitor).string());
  } else if (action == "plan") {
    const Plan plan = plan_download(name, settings, monitor);
    fmt::print("{} {}\n", plan.missing_bytes, plan.total_bytes);
  } else if (action == "rm") {
    fmt::print("{}\n", remove_cached(name, settings));
  } else {
    for (const CachedModel& model : list_cached(settings)) {
      fmt::print("{} {} {}\n", model.name, model.bytes, model.complete ? "complete" : "partial");
    }
  }
}

}  // namespace
}  // namespace minnow::hub

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGINT, [](int /*signal*/) { minnow::hub::interrupt.cancel(); });
  try {
    minnow::hub::run(argv[1], argc > 2 ? argv[2] : "");
    return 0;
  } catch (const minnow::Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return error.code() == minnow::ErrorCode::kCancelled ? 130 : 1;
  }
}
