// fuzz_parsers --target=NAME [--cpu-seconds=N] [LIBFUZZER_ARGUMENT...]
//
// Time is CPU time, so that a run at low priority neither ends early nor reports false hangs.

#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <span>
#include <string>

#include "fuzz/targets.h"
#include "support/fixtures.h"

namespace minnow::fuzz {
namespace {

constexpr int kHangSeconds = 30;

struct NamedTarget {
  std::string_view name;
  void (*run)(const Parts&);
};

constexpr auto kTargets = std::to_array<NamedTarget>({
    {"graph", fuzz_graph},
    {"weights", fuzz_weights},
    {"safetensors", fuzz_safetensors},
    {"gguf", fuzz_gguf},
    {"tokenizers", fuzz_tokenizers},
    {"jinja", fuzz_jinja},
    {"schemas", fuzz_schemas},
    {"tool_calls", fuzz_tool_calls},
    {"requests", fuzz_requests},
    {"saved_chats", fuzz_saved_chats},
    {"caches", fuzz_caches},
});

const NamedTarget* chosen = nullptr;
double cpu_seconds = 0;  // 0 is no limit.

Parts split(std::string_view input) {
  constexpr std::string_view kSeparator = "\n--part--\n";
  Parts parts;
  for (std::string_view& part : parts) {
    part = input.substr(0, input.find(kSeparator));
    input.remove_prefix(std::min(input.size(), part.size() + kSeparator.size()));
  }
  return parts;
}

void read_arguments(std::span<char*> arguments) {
  for (const std::string_view argument : arguments) {
    const std::string_view value = argument.substr(argument.find('=') + 1);
    if (argument.starts_with("--cpu-seconds=")) cpu_seconds = std::stod(std::string(value));
    if (!argument.starts_with("--target=")) continue;
    const auto* found = std::ranges::find(kTargets, value, &NamedTarget::name);
    if (found != kTargets.end()) chosen = found;
  }
  if (chosen != nullptr) return;
  fmt::print(stderr, "give --target= and a name from tests/fuzz/main.cpp\n");
  std::exit(2);
}

void allow_cpu_seconds(int seconds) {
  const itimerval once{.it_value = {.tv_sec = seconds}};
  setitimer(ITIMER_PROF, &once, nullptr);
}

void run(std::string_view input) {
  allow_cpu_seconds(kHangSeconds);
  (void)is_accepted([&] { chosen->run(split(input)); });
  allow_cpu_seconds(0);
  const bool time_is_up = cpu_seconds > 0 && std::clock() > cpu_seconds * CLOCKS_PER_SEC;
  if (time_is_up) std::raise(SIGUSR1);  // libFuzzer prints its totals and exits.
}

}  // namespace

const std::filesystem::path& scratch() {
  static const test::TempDir folder;
  return folder.path();
}

std::filesystem::path scratch_file(std::string_view name, std::string_view contents) {
  std::filesystem::path path = scratch() / name;
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

void must_succeed(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    throw Error(ErrorCode::kInternal, "this should have worked: {}", error.what());
  }
}

bool is_accepted(FunctionRef<void()> action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kInternal) throw;
    return false;
  }
}

}  // namespace minnow::fuzz

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  minnow::fuzz::read_arguments({*arguments, static_cast<size_t>(*count)});
  setenv("MINNOW_HOME", (minnow::fuzz::scratch() / "home").c_str(), 1);
  std::signal(SIGPROF, [](int) { std::abort(); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  minnow::fuzz::run({data, size});
  return 0;
}
