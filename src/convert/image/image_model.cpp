#include "convert/image/image_model.h"

#include <algorithm>
#include <array>

#include "backends/cpu/cpu_backend.h"
#include "convert/decoder_graph.h"
#include "convert/image/image_graphs.h"
#include "convert/image/probe.h"
#include "convert/output_folder.h"
#include "convert/quantiser.h"
#include "convert/rotary.h"
#include "convert/verify.h"
#include "formats/mnn/write_graph.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

constexpr const char* kClassKey = "_class_name";
constexpr const char* kVaeClass = "AutoencoderKLQwenImage21";
constexpr const char* kTransformerClass = "QwenImage21Transformer2DModel";
constexpr std::array kParts{"text_encoder", "transformer", "vae"};
// The language half of Qwen3-VL, given only text.
constexpr Family kTextFamily{
    .model_type = "qwen3_vl", .default_head_size = kImageHeadSize, .head_norms = true};

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

Component open_part(const fs::path& folder, const char* key, std::string_view kind) {
  Config config = Config::read(folder / "config.json");
  if (config.text(key) != kind) {
    throw config.unsupported(key, "the only image model that can is Qwen-Image 2.1");
  }
  return {folder, std::move(config)};
}

struct Network {
  const char* file;
  Graph graph;
  Probe probe;
  /// Only matrices whose names hold this get fewer than 8 bits: the others are 2% of the weights,
  /// and every row passes through them. Null keeps fp32, which the VAE's range needs.
  const char* bulk = nullptr;
};

// Construction reads and checks all that can be without writing anything.
class ImageConversion {
 public:
  ImageConversion(const fs::path& source, const Options& options)
      : options_(options), pool_(options.threads > 0 ? options.threads : default_thread_count()) {
    if (!options.calibration.empty() || options.head == Head::kInclude ||
        options.head == Head::kOnly) {
      throw Error(ErrorCode::kInvalidArgument,
                  "{}: an image model takes neither --calibration nor --mtp", source.string());
    }
    if (is_there(source / "config.json")) {
      const bool is_vae = Config::read(source / "config.json").text(kClassKey) == kVaeClass;
      is_vae ? plan_vae(source) : plan_transformer(source);
    } else {
      plan_pipeline(source);
    }
    report_.family = "qwen_image";
    for (const Network& network : networks_) report_.weights += count_weights(network.graph);
  }

  Report write(const fs::path& out) {
    OutputFolder folder(out);
    for (const auto& [name, from] : copies_) write_file(folder.path() / name, read_file(from));
    Tally written(options_.monitor, "Converting", report_.weights);
    for (const Network& network : networks_) write(network, folder.path(), written);

    const std::shared_ptr<Backend> backend = make_cpu_backend({.threads = pool_.size()});
    Tally checked(options_.monitor, "Checking", report_.weights);
    for (const Network& network : networks_) {
      try {
        const Graph stored =
            verify_graph(network.graph, folder.path() / network.file, pool_, checked);
        report_.errors.push_back({network.file, output_error(network.graph, stored, network.probe,
                                                             *backend, options_.monitor.cancel)});
      } catch (const Error& error) {
        if (error.code() == ErrorCode::kCancelled) throw;
        throw error.within(network.file);
      }
    }
    report_.bytes = folder.commit();
    return report_;
  }

 private:
  void plan_pipeline(const fs::path& source) {
    const Config index = Config::read_if_present(source / "model_index.json");
    if (!index.text(kClassKey, "QwenImage21").starts_with("QwenImage21")) {
      throw index.unsupported(kClassKey, "the only image model that can is Qwen-Image 2.1");
    }
    const auto has = [&](const char* part) { return is_there(source / part); };
    if (std::ranges::none_of(kParts, has)) {
      throw Error(ErrorCode::kNotFound, "{}: there is no text_encoder, transformer or vae folder",
                  source.string());
    }
    if (has("transformer")) plan_transformer(source / "transformer");
    if (has("text_encoder")) plan_text_encoder(source);
    if (has("vae")) plan_vae(source / "vae");
    for (const char* part : kParts) {
      if (has(part)) continue;
      options_.monitor.warn(
          fmt::format("{} has no {} folder, so the bundle will lack it", source.string(), part));
    }
    if (index.has("sample_sigmas")) {
      options_.monitor.warn("a bundle holds no schedule, so the model's 'sample_sigmas' are lost");
    }
  }

  void plan_transformer(const fs::path& folder) {
    const Component part = open_part(folder, kClassKey, kTransformerClass);
    Graph graph = build_transformer(part);
    text_width_ = part.config.size("context_in_dim");
    networks_.push_back(
        {"dit.mnn", std::move(graph), transformer_probe(text_width_), "transformer_blocks."});
  }

  void plan_text_encoder(const fs::path& source) {
    const Checkpoint part(open_part(source / "text_encoder", "model_type", kTextFamily.model_type),
                          &kTextFamily);
    const Config& config = part.text_config;
    config.require_size("head_dim", kImageHeadSize);
    if (text_width_ != 0 && part.width != text_width_) {
      throw config.fault("hidden_size", "is not the transformer's 'context_in_dim'");
    }
    if (read_rotary(config, kTextFamily, kImageHeadSize).frequencies !=
        plain_frequencies(kTextRopeTheta, kImageHeadSize / 2)) {
      throw config.fault("rope_theta", "must be 5000000 and unscaled, as bundles assume");
    }
    const fs::path tokenizer =
        source / (is_there(source / "processor") ? "processor" : "tokenizer") / "tokenizer.json";
    copies_["tokenizer.json"] = tokenizer;
    networks_.push_back({"text_encoder.mnn", build_text_encoder(part),
                         text_encoder_probe(part.load_tokenizer(tokenizer)), "layers."});
  }

  void plan_vae(const fs::path& folder) {
    const Component part = open_part(folder, kClassKey, kVaeClass);
    networks_.push_back({"vae_decoder.mnn", build_vae_decoder(part), vae_decoder_probe()});
    networks_.push_back({"vae_encoder.mnn", build_vae_encoder(part), vae_encoder_probe()});
    for (const char* key : {"latents_mean", "latents_std"}) {
      if (std::ssize(part.config.numbers(key)) != kLatentChannels) {
        throw part.config.fault(key, fmt::format("must have {} numbers", kLatentChannels));
      }
    }
    copies_["vae_config.json"] = folder / "config.json";
  }

  void write(const Network& network, const fs::path& folder, Tally& tally) {
    const auto encode = [&](const Node& /*node*/, const Matrix& weight) {
      Matrix stored = weight;
      if (network.bulk != nullptr && options_.bits != kHalfBits) {
        const bool is_bulk = weight.name.find(network.bulk) != std::string::npos;
        stored =
            quantise(weight, {is_bulk ? options_.bits : 8, options_.block, options_.half_scales},
                     nullptr, pool_, options_.monitor.cancel);
      }
      if (options_.tamper) options_.tamper(stored);
      ++report_.matrices;
      tally.add(weight);
      return stored;
    };
    mnn::write_graph(
        network.graph, folder / network.file,
        {.encode = encode, .half_weights = true, .self_contained = network.bulk == nullptr});
  }

  const Options& options_;
  ThreadPool pool_;
  std::vector<Network> networks_;
  std::map<std::string, fs::path> copies_;  // By their names in the bundle.
  int64_t text_width_ = 0;                  // That the transformer takes, if there is one.
  Report report_;
};

}  // namespace

bool is_image_checkpoint(const fs::path& path) {
  const fs::path folder = checkpoint_folder(path);
  if (is_there(folder / "config.json")) {
    try {
      return Config::read(folder / "config.json").has(kClassKey);
    } catch (const Error&) {
      return false;  // Whoever opens it says what is wrong.
    }
  }
  return is_there(folder / "model_index.json") ||
         std::ranges::any_of(
             kParts, [&](const char* part) { return is_there(folder / part / "config.json"); });
}

Report convert_image_model(const fs::path& source, const fs::path& out, const Options& options) {
  return ImageConversion(checkpoint_folder(source), options).write(out);
}

}  // namespace minnow::convert
