#include "cli/render/describe.h"

#include <array>

#include "base/json.h"
#include "cli/format.h"

namespace minnow::cli {

void describe_pipeline(const diffusion::Pipeline& pipeline,
                       const std::map<std::string, int64_t>& file_sizes, bool json,
                       Console& console) {
  Json networks = Json::object();
  Table network_rows;
  std::vector<std::string> unfused;
  for (const auto& [name, facts] :
       std::array{std::pair{"text_encoder", pipeline.encoder().facts()},
                  std::pair{"dit", pipeline.denoiser().facts()},
                  std::pair{"vae_decoder", pipeline.decoder().bands().facts()}}) {
    networks[name] = {{"parameters", facts.parameters},
                      {"weights", facts.weights},
                      {"attention_layers", facts.attention_layers}};
    network_rows.push_back(
        {name, fmt::format("{:.2f} million", static_cast<double>(facts.parameters) / 1e6),
         facts.weights, fmt::format("attention layers: {}", facts.attention_layers)});
    for (const std::string& note : facts.notes)
      unfused.push_back(fmt::format("{}: {}", name, note));
  }
  Json memory = Json::object();
  Table memory_rows;
  for (const int64_t side : {512, 1024, 2048}) {
    const int64_t bytes = pipeline.memory_needed({.prompt = "a", .width = side, .height = side});
    memory[std::to_string(side)] = bytes;
    memory_rows.push_back({fmt::format("{0} x {0}", side), format_bytes(bytes)});
  }
  const std::string folder = pipeline.bundle().folder.string();
  const Backend& backend = *pipeline.device().backend;
  if (json) {
    return console.print_json(
        {{"folder", folder},
         {"files", file_sizes},
         {"architecture", {{"model_type", "qwen_image"}, {"networks", networks}}},
         {"model_fingerprint", pipeline.bundle().fingerprint()},
         {"memory", {{"work_bytes_by_size", memory}}},
         {"backend", backend.name()},
         {"isa", backend.device()},
         {"threads", backend.threads()},
         {"unfused", unfused}});
  }
  Table files;
  for (const auto& [name, size] : file_sizes) files.push_back({name, format_bytes(size)});
  Table notes;
  for (const std::string& note : unfused) notes.push_back({note});
  console.print(format_section("Files in " + folder, files) +
                format_section("Networks of this image model, for `minnow image`", network_rows) +
                format_section("Memory, beyond the weights, which are streamed", memory_rows) +
                format_section("Ops left unfused", notes) +
                fmt::format("Fingerprint {}. Runs on {} ({}); threads: {}.\n",
                            pipeline.bundle().fingerprint(), backend.name(), backend.device(),
                            backend.threads()));
}

}  // namespace minnow::cli
