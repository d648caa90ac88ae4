#include "diffusion/bundle.h"

#include <algorithm>

#include "base/file_watch.h"
#include "base/json.h"
#include "base/mapped_file.h"

namespace minnow::diffusion {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTransformer = "dit.mnn";
constexpr const char* kTextEncoder = "text_encoder.mnn";
constexpr const char* kDecoder = "vae_decoder.mnn";

int64_t declared_width(const mnn::ModelFile& file, const char* input) {
  const mnn::InputInfo* info = file.find_input(input);
  if (info == nullptr || info->dims.empty() || info->dims.back() < 1) {
    throw Error(ErrorCode::kUnsupported,
                "{}: it has no input '{}' of a fixed width, as Qwen-Image 2.1 does",
                file.path().string(), input);
  }
  return info->dims.back();
}

std::vector<float> channel_statistic(const Json& config, const fs::path& path, const char* key,
                                     int64_t channels) {
  const auto found = config.find(key);
  if (found == config.end() || !found->is_array() || std::ssize(*found) != channels ||
      !std::all_of(found->begin(), found->end(),
                   [](const Json& item) { return item.is_number(); })) {
    throw Error(ErrorCode::kBadModel, "{}: '{}' must be a list of {} numbers", path.string(), key,
                channels);
  }
  return found->get<std::vector<float>>();
}

// Pictures and resume files store the result, so the samples must never change.
uint64_t hash_samples(const fs::path& path, uint64_t hash) {
  constexpr int64_t kSampleBytes = 1 << 17;
  return MappedFile::open(path)->hash_samples(kSampleBytes, hash);
}

Bundle read_bundle(const fs::path& folder) {
  Bundle bundle{folder, text::Tokenizer::load(folder / "tokenizer.json"),
                mnn::ModelFile(folder / kTextEncoder), mnn::ModelFile(folder / kTransformer),
                mnn::ModelFile(folder / kDecoder)};
  bundle.text_width = declared_width(bundle.transformer, "txt_joint");
  bundle.latent_channels = declared_width(bundle.transformer, "lat_joint");
  const fs::path path = folder / "vae_config.json";
  const Json config = read_json_file(path, ErrorCode::kBadModel);
  bundle.latent_mean = channel_statistic(config, path, "latents_mean", bundle.latent_channels);
  bundle.latent_deviation = channel_statistic(config, path, "latents_std", bundle.latent_channels);
  bundle.schedule = Schedule::read(folder / kScheduleFile);
  return bundle;
}

}  // namespace

bool Bundle::is_at(const fs::path& folder) {
  std::error_code ignored;
  return std::ranges::any_of(std::array{kTransformer, kTextEncoder, kDecoder},
                             [&](const char* name) { return fs::exists(folder / name, ignored); });
}

Bundle Bundle::open(const fs::path& folder) {
  if (!is_at(folder)) {
    throw Error(ErrorCode::kNotFound, "{}: not an image bundle: there is no {}", folder.string(),
                kTransformer);
  }
  const auto files = std::make_shared<FileWatch>();
  for (const char* name : {"tokenizer.json", "vae_config.json"}) files->note(folder / name);
  files->note(folder / kScheduleFile);
  Bundle bundle = files->use([&] { return read_bundle(folder); });
  bundle.files = files;
  return bundle;
}

std::string Bundle::fingerprint() const {
  uint64_t hash =
      hash_samples(folder / "vae_config.json", hash_samples(folder / "tokenizer.json", 0));
  for (const mnn::ModelFile* network : {&text_encoder, &transformer, &decoder}) {
    hash = hash_samples(network->path(), hash);
    const fs::path weights = network->path().string() + ".weight";
    if (std::error_code ignored; fs::exists(weights, ignored)) hash = hash_samples(weights, hash);
  }
  return fmt::format("{:016x}", hash);
}

}  // namespace minnow::diffusion
