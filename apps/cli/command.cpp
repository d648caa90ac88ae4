#include "cli/command.h"

#include "base/memory.h"
#include "base/thread_pool.h"

namespace minnow::cli {

namespace {

constexpr const char* kOnlyForChat = "it has no effect on an image model";

}  // namespace

void SharedFlags::declare(Options& options, Runs runs) {
  settings.for_many_models = runs == Runs::kManyModels;
  options.group("Options");
  options.flag("--json", json, "Print the result as one JSON object");
  options.flag("-q,--quiet", quiet, "Show only results, warnings and errors");
  options.flag("--offline", offline, "Never use the network");
  options.number("--threads", settings.threads, "Threads to use (default: one for each core)", 1,
                 ThreadPool::kMaxThreads);

  options.group("Engine");
  if (runs == Runs::kNoModel) {
    options.refused_group("it has no effect on this command; give it to one that runs the model");
  }
  options.choice("--backend", "cpu|opencl|vulkan",
                 "Where to run; `minnow devices` lists what there is",
                 [this](const std::string& word) { settings.backend = word; });
  options.choice("--precision", "high|low", "high is the fp32 reference; low is faster",
                 [this](const std::string& word) { settings.precision = word; });
  options.flag("--no-fusion", settings.fuse, "Run the graph op by op, to check a result", false);

  if (runs == Runs::kImageModel) options.refused_group(kOnlyForChat);
  options.number("--context", settings.context,
                 "Most tokens of prompt and reply (default: what training and memory allow)", 1);
  options.choice("--kv", "f32|f16|int8", "How keys and values are stored",
                 [this](const std::string& word) { settings.kv = word; });
  options.number("--chunk", settings.chunk, "Most tokens of a prompt in one pass (default: 512)",
                 1);
  options.flag("--no-repairs", settings.repairs,
               "Run the graph as stored, with the faults of MNN's exporter", false);
  options.text("--rope-scaling", "KIND", settings.rope_scaling,
               "Llama 3's RoPE scaling: auto (default), none or llama3:FACTOR");
}

void SharedFlags::refuse_chat_flags() const {
  for (const auto& [name, given] : {std::pair("--context", settings.context.has_value()),
                                    {"--kv", settings.kv.has_value()},
                                    {"--chunk", settings.chunk.has_value()},
                                    {"--no-repairs", settings.repairs.has_value()},
                                    {"--rope-scaling", settings.rope_scaling.has_value()}}) {
    if (given) throw UsageError(fmt::format("{}: {}", name, kOnlyForChat));
  }
}

void declare_model(Options& options, std::string& model) {
  options
      .text("MODEL", "", model,
            "A bundle's or checkpoint's folder, a GGUF file, or owner/name[:QUANT][@revision]")
      .required();
}

void declare_drafting(Options& options, llm::Overrides& settings) {
  options.group("Drafting (changes the speed, never the reply)");
  options.text("--draft", "KIND", settings.draft,
               "What guesses ahead: auto (default), off, mtp, lookup or a small MODEL");
  options.number("--draft-depth", settings.draft_depth, "Most tokens guessed at a time", 1,
                 llm::kMaxDraftDepth);
}

void declare_prompt_cache(Options& options, llm::Overrides& settings) {
  options.group("Prompt cache (changes the speed, never the reply)");
  options.text("--prompt-cache", "DIR", settings.prompt_cache,
               "Keep prompts' states in this folder, so that later runs need not read them");
  options.number("--prompt-cache-mb", settings.prompt_cache_mb,
                 "The most that those may take (default: 8192)", 1, INT32_MAX);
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
