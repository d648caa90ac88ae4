#include "convert/diffusion/image_model.h"

#include <algorithm>
#include <array>

#include "backends/cpu/cpu_backend.h"
#include "convert/diffusion/image_graphs.h"
#include "convert/diffusion/image_tower.h"
#include "convert/diffusion/own_schedule.h"
#include "convert/diffusion/probe.h"
#include "convert/output_folder.h"
#include "convert/quantiser.h"
#include "convert/replacement.h"
#include "convert/source_files.h"
#include "convert/verify.h"
#include "diffusion/schedule.h"
#include "diffusion/vision_tower.h"
#include "formats/mnn/write_graph.h"
#include "load/checkpoint/decoder_graph.h"
#include "load/checkpoint/qwen_pictures.h"
#include "load/checkpoint/rotary.h"
#include "load/checkpoint/tensor_names.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

constexpr const char* kClassKey = "_class_name";
constexpr const char* kVaeClass = "AutoencoderKLQwenImage21";
constexpr const char* kTransformerClass = "QwenImage21Transformer2DModel";
constexpr std::array kParts{"text_encoder", "transformer", "vae"};
// Qwen3-VL, whose positions the host works out.
constexpr load::Family kTextFamily{
    .model_type = "qwen3_vl", .describe = load::describe_qwen3, .tower = &load::kQwen3VlTower};
// No name holds this, so all the matrices get 8 bits at least.
constexpr const char* kNoBulk = " ";

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

load::Component open_part(const fs::path& folder, const char* key, std::string_view kind) {
  load::Config config = load::Config::read(folder / "config.json");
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
      const bool is_vae = load::Config::read(source / "config.json").text(kClassKey) == kVaeClass;
      is_vae ? plan_vae(source) : plan_transformer(source);
    } else {
      plan_pipeline(source);
    }
    report_.family = "qwen_image";
    for (const Network& network : networks_) report_.weights += count_weights(network.graph);
  }

  /// Leaves only the vision tower to be written. False if there is none.
  [[nodiscard]] bool keep_only_tower() {
    std::erase_if(networks_, [](const Network& network) {
      return std::string_view(network.file) != diffusion::kVisionTowerFile;
    });
    copies_.clear();
    schedule_.clear();
    text_width_ = 0;  // The bundle's transformer stays, and so does its schedule.
    parts_ = 0;
    report_.weights = networks_.empty() ? 0 : count_weights(networks_[0].graph);
    return !networks_.empty();
  }

  Report write(const fs::path& out) {
    const bool is_whole = parts_ == kParts.size();
    const Replacement replacement(
        out, {is_whole ? Product::Kind::kImageBundle : Product::Kind::kImageParts, weights_hash_},
        options_.force);
    OutputFolder folder(out, options_.owner_only ? kOwnerOnlyFile : widest_mode_);
    for (const auto& [name, from] : copies_) write_file(folder.path() / name, read_file(from));
    if (!schedule_.empty()) write_file(folder.path() / diffusion::kScheduleFile, schedule_);
    if (!tower_config_.empty())
      write_file(folder.path() / diffusion::kVisionConfigFile, tower_config_);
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
    std::vector<std::string> leaving = replacement.prepare(folder.path(), options_.monitor);
    // A schedule belongs to its transformer.
    if (text_width_ != 0) leaving.emplace_back(diffusion::kScheduleFile);
    report_.bytes = folder.commit(leaving);
    return report_;
  }

 private:
  void plan_pipeline(const fs::path& source) {
    check_pipeline_class(source);
    std::error_code ignored;
    if ((fs::status(source, ignored).permissions() & fs::perms::others_exec) == fs::perms::none) {
      widest_mode_ = kOwnerOnlyFile;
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
  }

  // Call it once the part's graphs are built.
  void account_for(const load::Component& part, FunctionRef<bool(std::string_view)> is_spare) {
    part.warn_of_unused(is_spare, options_.monitor);
    weights_hash_ = hash_weights(
        part, [&](std::string_view name) { return part.tensors.was_taken(name); }, weights_hash_,
        options_.monitor.cancel);
    widest_mode_ &= widest_mode(part);
    ++parts_;
  }

  void plan_transformer(const fs::path& folder) {
    load::Component part = open_part(folder, kClassKey, kTransformerClass);
    schedule_ = own_schedule(folder);
    load::unwrap_network(part.tensors, "img_in.weight");
    Graph graph = build_transformer(part);
    account_for(part, [](std::string_view /*name*/) { return false; });
    text_width_ = part.config.size("context_in_dim");
    networks_.push_back(
        {"dit.mnn", std::move(graph), transformer_probe(text_width_), "transformer_blocks."});
  }

  void plan_text_encoder(const fs::path& source) {
    const load::Checkpoint part(
        open_part(source / "text_encoder", "model_type", kTextFamily.model_type), &kTextFamily);
    const load::Config& config = part.text_config;
    config.require_size("head_dim", kImageHeadSize);
    if (text_width_ != 0 && part.width != text_width_) {
      throw config.fault("hidden_size", "is not the transformer's 'context_in_dim'");
    }
    if (part.spec().rotaries[0].frequencies !=
        load::plain_frequencies(kTextRopeTheta, kImageHeadSize / 2)) {
      throw config.fault("rope_theta", "must be 5000000 and unscaled, as bundles assume");
    }
    const fs::path tokenizer =
        source / (is_there(source / "processor") ? "processor" : "tokenizer") / "tokenizer.json";
    copies_["tokenizer.json"] = tokenizer;
    // Other hosts give the graph only text, so it has no inputs for the tower's rows.
    load::DecoderSpec text_only = part.spec();
    text_only.deepstack_layers = 0;
    networks_.push_back({"text_encoder.mnn", load::build_text_encoder(text_only, part),
                         text_encoder_probe(part.load_tokenizer(tokenizer)), "layers."});
    // States are taken before the last norm. The tower does not count towards the model's identity,
    // so that it can join a bundle that was converted without it.
    account_for(part, [&](std::string_view name) {
      return name.starts_with(load::kOutputPrefix) || name == part.trunk_prefix + "norm.weight" ||
             name.find("visual.") != std::string_view::npos;
    });
    if (part.has_tower()) plan_tower(part, tokenizer.parent_path());
  }

  void plan_tower(const load::Checkpoint& encoder, const fs::path& processor) {
    try {
      ImageTower tower = build_image_tower(encoder, processor);
      networks_.push_back(
          {diffusion::kVisionTowerFile, std::move(tower.graph), vision_tower_probe(), kNoBulk});
      tower_config_ = std::move(tower.config);
    } catch (const Error& error) {
      options_.monitor.warn(
          fmt::format("the bundle will have no vision tower, and so take no reference images: {}",
                      error.what()));
    }
  }

  void plan_vae(const fs::path& folder) {
    load::Component part = open_part(folder, kClassKey, kVaeClass);
    load::unwrap_network(part.tensors, "post_quant_conv.weight");
    networks_.push_back({"vae_decoder.mnn", build_vae_decoder(part), vae_decoder_probe()});
    networks_.push_back({"vae_encoder.mnn", build_vae_encoder(part), vae_encoder_probe()});
    for (const char* key : {"latents_mean", "latents_std"}) {
      if (std::ssize(part.config.numbers(key)) != kLatentChannels) {
        throw part.config.fault(key, fmt::format("must have {} numbers", kLatentChannels));
      }
    }
    copies_["vae_config.json"] = folder / "config.json";
    // Those convolutions run only on the later frames of a video.
    account_for(part, [](std::string_view name) {
      return name.find(".time_conv.") != std::string_view::npos;
    });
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
  std::string tower_config_;
  int64_t text_width_ = 0;  // That the transformer takes, if there is one.
  std::string schedule_;    // As own_schedule() gives it.
  size_t parts_ = 0;
  uint64_t weights_hash_ = 0;
  fs::perms widest_mode_ = fs::perms::all;
  Report report_;
};

}  // namespace

bool is_image_checkpoint(const fs::path& path) {
  const fs::path folder = load::checkpoint_folder(path);
  if (is_there(folder / "config.json")) {
    try {
      return load::Config::read(folder / "config.json").has(kClassKey);
    } catch (const Error&) {
      return false;  // Whoever opens it says what is wrong.
    }
  }
  return is_there(folder / "model_index.json") ||
         std::ranges::any_of(
             kParts, [&](const char* part) { return is_there(folder / part / "config.json"); });
}

void check_pipeline_class(const fs::path& folder) {
  const load::Config index = load::Config::read_if_present(folder / "model_index.json");
  if (!index.text(kClassKey, "QwenImage21").starts_with("QwenImage21")) {
    throw index.unsupported(kClassKey, "the only image model that can is Qwen-Image 2.1");
  }
}

bool add_vision_tower(const fs::path& source, const fs::path& bundle, const Options& options) {
  Options quiet = options;
  quiet.monitor.on_warning = nullptr;  // They were given when the bundle was made.
  ImageConversion conversion(load::checkpoint_folder(source), quiet);
  if (!conversion.keep_only_tower()) return false;
  conversion.write(bundle);
  return true;
}

Report convert_image_model(const fs::path& source, const fs::path& out, const Options& options) {
  return ImageConversion(load::checkpoint_folder(source), options).write(out);
}

}  // namespace minnow::convert
