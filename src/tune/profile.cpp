#include "tune/profile.h"

#include <algorithm>

#include "base/cpu_features.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/mapped_file.h"
#include "base/thread_pool.h"

namespace minnow::tune {
namespace {

namespace fs = std::filesystem;

constexpr int kProfileVersion = 1;
constexpr int64_t kMaxProfileBytes = 1 << 20;

fs::path profile_folder() {
  const fs::path home = minnow_home();
  return home.empty() ? home : home / "profiles";
}

/// A graph may hold its weights too, so only so much of it is read.
std::string fingerprint(const llm::ModelFiles& files) {
  constexpr int64_t kBytesHashed = 4 << 20;
  const Bytes graph(MappedFile::open(files.graph));
  std::error_code ignored;
  uint64_t hash = hash_number(fs::file_size(files.weights, ignored));
  hash = hash_number(graph.size(), hash);
  return fmt::format("{:016x}",
                     hash_bytes(graph.span().first(std::min(graph.size(), kBytesHashed)), hash));
}

Error flaw(std::string_view what) { return {ErrorCode::kInvalidArgument, "{}", what}; }

std::string required_text(const Json& object, const char* key) {
  if (!object.contains(key) || !object[key].is_string()) {
    throw flaw(fmt::format("it does not name its {}", key));
  }
  return object[key].get<std::string>();
}

std::optional<std::string> one_of(const Json& settings, const char* key,
                                  std::initializer_list<const char*> words) {
  if (!settings.contains(key)) return std::nullopt;
  for (const char* word : words) {
    if (settings[key] == word) return word;
  }
  throw flaw(fmt::format("its {} cannot be {:.40}", key, dump_json(settings[key])));
}

std::optional<int> count_up_to(const Json& settings, const char* key, int64_t most) {
  if (!settings.contains(key)) return std::nullopt;
  const Json& value = settings[key];
  if (value.is_number_integer() && value >= 1 && value <= most) return value.get<int>();
  throw flaw(fmt::format("its {} must be from 1 to {}, not {:.40}", key, most, dump_json(value)));
}

}  // namespace

llm::Overrides Choices::overrides() const {
  return {.backend = backend,
          .threads = threads,
          .decode_threads = decode_threads,
          .chunk = chunk,
          .draft = draft,
          .draft_depth = draft_depth};
}

Profile blank_profile(const llm::ModelFiles& files) {
  Profile profile{.device = fmt::format("{}; {}; cores: {}", cpu_name(), isa_name(default_isa()),
                                        default_thread_count()),
                  .model = fingerprint(files)};
  if (const fs::path folder = profile_folder(); !folder.empty()) {
    profile.file =
        folder / fmt::format("{}-{:016x}.json", profile.model, hash_text(profile.device));
  }
  return profile;
}

Json to_json(const Profile& profile) {
  Json settings = Json::object();
  const auto put = [&](const char* key, const auto& value) {
    if (value) settings[key] = *value;
  };
  const Choices& choices = profile.choices;
  put("backend", choices.backend);
  put("threads", choices.threads);
  put("decode_threads", choices.decode_threads);
  put("chunk", choices.chunk);
  put("draft", choices.draft);
  put("draft_depth", choices.draft_depth);
  Json measurements = Json::array();
  for (const Measurement& each : profile.measurements) {
    measurements.push_back({{"setting", each.setting},
                            {"value", each.value},
                            {"result", each.result},
                            {"unit", each.unit},
                            {"chosen", each.chosen}});
  }
  return {{"version", kProfileVersion},
          {"device", profile.device},
          {"model", profile.model},
          {"settings", settings},
          {"measurements", measurements}};
}

Profile parse_profile(const Json& stored) {
  if (!stored.is_object() || !stored.contains("version")) throw flaw("it is not a profile");
  if (stored["version"] != kProfileVersion) {
    throw flaw(fmt::format("its version is {:.40}, and this Minnow reads {}",
                           dump_json(stored["version"]), kProfileVersion));
  }
  if (!stored.contains("settings") || !stored["settings"].is_object()) {
    throw flaw("it has no settings");
  }
  const Json& settings = stored["settings"];
  return {.device = required_text(stored, "device"),
          .model = required_text(stored, "model"),
          .choices = {
              .backend = one_of(settings, "backend", {"cpu", "opencl", "vulkan"}),
              .threads = count_up_to(settings, "threads", ThreadPool::kMaxThreads),
              .decode_threads = count_up_to(settings, "decode_threads", ThreadPool::kMaxThreads),
              .chunk = count_up_to(settings, "chunk", llm::kMaxChunk),
              .draft = one_of(settings, "draft", {"auto", "off"}),
              .draft_depth = count_up_to(settings, "draft_depth", llm::kMaxDraftDepth)}};
}

void save_profile(const Profile& profile) {
  make_folders(profile.file.parent_path());
  write_file(profile.file, dump_json(to_json(profile), 2) + "\n");
}

std::optional<Profile> load_profile(const llm::ModelFiles& files, const Monitor& monitor) {
  std::error_code ignored;
  if (!fs::is_directory(profile_folder(), ignored) || !fs::is_regular_file(files.graph, ignored)) {
    return std::nullopt;
  }
  const Profile wanted = blank_profile(files);
  if (!fs::exists(wanted.file, ignored)) return std::nullopt;
  try {
    if (!fs::is_regular_file(wanted.file, ignored)) throw flaw("it is not a file");
    Profile found =
        parse_profile(parse_json(read_text_file(wanted.file, kMaxProfileBytes), "JSON"));
    if (found.model != wanted.model) throw flaw("it was made for another model");
    if (found.device != wanted.device) {
      throw flaw(fmt::format("it was made on another device ({:.100})", found.device));
    }
    found.file = wanted.file;
    return found;
  } catch (const Error& error) {
    monitor.warn(fmt::format("ignoring the profile {}: {}; `minnow tune` makes a new one",
                             wanted.file.string(), error.what()));
    return std::nullopt;
  }
}

}  // namespace minnow::tune
