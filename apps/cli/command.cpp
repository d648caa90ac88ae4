#include "cli/command.h"

#include "base/memory.h"
#include "base/thread_pool.h"

namespace minnow::cli {

void SharedFlags::declare(Options& options, bool runs_model) {
  options.group("Options");
  options.flag("--json", json, "Print the result as one JSON object");
  options.flag("-q,--quiet", quiet, "Show only results, warnings and errors");
  options.flag("--offline", offline, "Never use the network");
  options.number("--threads", settings.threads, "Threads to use (default: one for each core)", 1,
                 ThreadPool::kMaxThreads);

  options.group(runs_model ? "Engine" : "");
  options.choice("--backend", "cpu|opencl|vulkan",
                 "Where to run; `minnow devices` lists what there is",
                 [this](const std::string& word) { settings.backend = word; });
  options.choice("--precision", "high|low", "high is the fp32 reference; low is faster",
                 [this](const std::string& word) { settings.precision = word; });
  options.number("--context", settings.context,
                 "Most tokens of prompt and reply together (default: what memory allows)", 1);
  options.choice("--kv", "f32|f16|int8", "How keys and values are stored",
                 [this](const std::string& word) { settings.kv = word; });
  options.number("--chunk", settings.chunk, "Most tokens of a prompt in one pass (default: 512)",
                 1);
  options.text("--rope-scaling", "llama3:FACTOR", settings.rope_scaling,
               "Restore the scaling that MNN's exporter drops (32 for Llama 3.2)");
  options.flag("--no-fusion", settings.fuse, "Run the graph op by op, to check a result", false);
}

void declare_model(Options& options, std::string& model) {
  options
      .text("MODEL", "", model,
            "A bundle's folder or config.json, a checkpoint's folder, or owner/name[@revision]")
      .required();
}

void declare_drafting(Options& options, llm::Overrides& settings) {
  options.group("Drafting (changes the speed, never the reply)");
  options.text("--draft", "KIND", settings.draft,
               "What guesses ahead: auto (default), off, mtp, lookup or a small MODEL");
  options.number("--draft-depth", settings.draft_depth, "Most tokens guessed at a time", 1,
                 llm::kMaxDraftDepth);
}

double peak_resident_mb() { return static_cast<double>(peak_resident_memory()) / 1e6; }

void check_usage(const std::function<void()>& check) {
  try {
    check();
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

}  // namespace minnow::cli
