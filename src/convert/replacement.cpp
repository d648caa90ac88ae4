#include "convert/replacement.h"

#include <algorithm>
#include <array>

#include "base/content_hash.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/kept_copy.h"
#include "convert/convert.h"
#include "convert/output_folder.h"
#include "load/checkpoint/checkpoint.h"

namespace minnow::convert {
namespace {

namespace fs = std::filesystem;

using Kind = Product::Kind;

constexpr std::array kSettingsFiles{"config.json", "llm_config.json", "context.json",
                                    "vae_config.json"};
// Where the embeddings lie in the weight file, which only the converter knows.
constexpr const char* kLayoutKey = "tie_embeddings";

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

// "llm" for llm.mnn, llm.mnn.weight and llm.mnn.json; empty for a file that is no graph's.
std::string_view graph_of(std::string_view name) {
  const size_t at = name.rfind(".mnn");
  const bool is_graphs =
      at != std::string_view::npos &&
      is_one_of(name.substr(at), {".mnn", ".mnn.weight", ".mnn.json", ".mnn.vocab"});
  return is_graphs ? name.substr(0, at) : "";
}

bool is_head_file(std::string_view name) { return graph_of(name).starts_with("mtp"); }

bool is_chat_file(std::string_view name) {
  return is_one_of(graph_of(name), {"llm", "visual", "audio"}) ||
         (name.starts_with("embeddings_") && name.ends_with(".bin")) ||
         is_one_of(name, {"config.json", "llm_config.json", "context.json", "export_args.json",
                          "tokenizer.txt", "tokenizer.mtok"});
}

bool is_image_file(std::string_view name) {
  return is_one_of(graph_of(name),
                   {"dit", "text_encoder", "vae_decoder", "vae_encoder", "vision_encoder"}) ||
         is_one_of(name, {"vae_config.json", "vision_config.json"});
}

std::vector<std::string> sorted_names(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    names.push_back(entry.path().filename().string());
  }
  std::ranges::sort(names);
  return names;
}

// The files that the product would replace, or that a run would take for part of it. A head and an
// image model's parts are meant to join a bundle of their kind.
std::vector<std::string> rival_files(const fs::path& out, Kind kind) {
  std::vector<std::string> names = sorted_names(out);
  const bool holds_image_model = std::ranges::any_of(names, is_image_file);
  const bool holds_chat_model = std::ranges::any_of(names, is_chat_file);
  std::erase_if(names, [&](const std::string& name) {
    if (is_image_file(name)) return kind == Kind::kImageParts;
    if (is_head_file(name)) return kind == Kind::kHead && !holds_chat_model;
    if (is_chat_file(name)) return kind == Kind::kHead;
    if (name == kRecordFile) return kind == Kind::kHead || kind == Kind::kImageParts;
    if (name != "tokenizer.json") return true;
    if (kind == Kind::kImageBundle) return false;
    return kind == Kind::kImageParts ? holds_image_model : !holds_image_model;
  });
  return names;
}

// Null unless the file holds an object.
Json object_in(const fs::path& file) {
  try {
    Json value = read_json_file(file);
    return value.is_object() ? value : Json();
  } catch (const Error&) {
    return {};
  }
}

Json member_of(const Json& object, const std::string& key) {
  return object.contains(key) ? object[key] : Json();
}

// Whatever their order, which an editor may change.
bool same_members(const Json& a, const Json& b) {
  const auto items = a.items();
  return a.is_object() && b.is_object() && a.size() == b.size() &&
         std::all_of(items.begin(), items.end(),
                     [&](const auto& item) { return member_of(b, item.key()) == item.value(); });
}

Json hashes_of(const Json& settings) {
  Json hashes = Json::object();
  for (const auto& [key, value] : settings.items()) {
    if (key != kLayoutKey) hashes[key] = hash_digits(hash_text(dump_json(value)));
  }
  return hashes;
}

Json graph_hashes(const fs::path& folder) {
  Json hashes = Json::object();
  for (const std::string& name : sorted_names(folder)) {
    if (name.ends_with(".mnn") && (is_chat_file(name) || is_image_file(name))) {
      hashes[name] = hash_digits(hash_file(folder / name, 0, nullptr));
    }
  }
  return hashes;
}

// The record of the bundle in `folder`. Null if there is none, or if other graphs have been put
// there since. A graph may be missing, as it is when a conversion was killed.
Json record_in(const fs::path& folder) {
  Json record = object_in(folder / kRecordFile);
  if (record.is_null()) return record;
  const Json graphs = graph_hashes(folder);
  for (const auto& [name, hash] : graphs.items()) {
    if (member_of(member_of(record, "graphs"), name) != hash) return {};
  }
  return record;
}

// `fresh`, with each key that the user has added to `old`, changed in it or deleted from it.
Json with_edits(Json fresh, const Json& old, const Json& written_hashes) {
  const Json old_hashes = hashes_of(old);
  for (const auto& [key, hash] : old_hashes.items()) {
    if (member_of(written_hashes, key) != hash) fresh[key] = old[key];
  }
  for (const auto& item : written_hashes.items()) {
    if (!old.contains(item.key())) fresh.erase(item.key());
  }
  return fresh;
}

void set_aside(const fs::path& settings, bool known_to_be_edited, const Monitor& monitor) {
  const std::string folder = settings.parent_path().string();
  fs::path copy;
  try {
    copy = keep_copy(settings, fmt::format("{}.{}", folder, settings.filename().string()));
  } catch (const Error&) {
    copy = keep_copy(settings, settings.string() + ".old");  // The parent may be read-only.
  }
  monitor.warn(fmt::format("the conversion replaces {}; {} one is kept as {}", settings.string(),
                           known_to_be_edited ? "your edited" : "the old", copy.string()));
}

[[noreturn]] void refuse_folder(const fs::path& out, std::string_view what) {
  throw Error(ErrorCode::kInvalidArgument,
              "{}: it holds {}; choose another output folder, or give --force to replace it",
              out.string(), what);
}

}  // namespace

Replacement::Replacement(const fs::path& out, const Product& product, bool force)
    : out_(resolved_folder(out)), product_(product), force_(force) {
  std::error_code ignored;
  if (product.kind != Kind::kHead && fs::exists(out_ / "config.json", ignored) &&
      (load::is_checkpoint(out_) || is_image_checkpoint(out_))) {
    throw Error(ErrorCode::kInvalidArgument,
                "{}: this is a checkpoint's folder, not a bundle's; choose another output folder",
                out_.string());
  }
  if (force) return;
  const Json record = record_in(out_);
  const bool is_same = member_of(record, "weights") == hash_digits(product.weights);
  if (product.kind == Kind::kHead) {
    const Json width = member_of(object_in(out_ / "llm_config.json"), "hidden_size");
    if (record.is_null() ? !width.is_null() && width != product.width : !is_same) {
      refuse_folder(out_, "another model's bundle, which this head would not fit");
    }
  }
  const std::vector<std::string> rivals = rival_files(out_, product.kind);
  if (is_same || rivals.empty()) return;
  const auto graph =
      std::ranges::find_if(rivals, [](const std::string& name) { return name.ends_with(".mnn"); });
  if (graph == rivals.end() || is_head_file(*graph)) {
    refuse_folder(out_, fmt::format("its own {}", rivals.front()));
  }
  refuse_folder(
      out_, record.is_null() ? "a bundle that may be another model's" : "another model's bundle");
}

std::vector<std::string> Replacement::prepare(const fs::path& staging,
                                              const Monitor& monitor) const {
  const bool is_whole = product_.kind == Kind::kChatBundle || product_.kind == Kind::kImageBundle;
  std::error_code ignored;
  std::vector<std::string> leaving = rival_files(out_, product_.kind);
  if (!force_) {
    // Of the same model's files, only a graph that it no longer has goes.
    std::erase_if(leaving, [&](const std::string& name) {
      return graph_of(name).empty() || is_head_file(name) ||
             fs::exists(staging / fmt::format("{}.mnn", graph_of(name)), ignored);
    });
  }
  const Json old_record = object_in(out_ / kRecordFile);
  Json written = Json::object();
  for (const char* name : kSettingsFiles) {
    const Json fresh = object_in(staging / name);
    if (!fresh.is_null()) written[name] = hashes_of(fresh);
    const bool goes = !fresh.is_null() || std::ranges::count(leaving, name) > 0;
    if (!goes || !fs::is_regular_file(out_ / name, ignored)) continue;

    const Json old = object_in(out_ / name);
    const Json old_written = member_of(member_of(old_record, "settings"), name);
    const auto is_as = [&](const Json& hashes) { return same_members(hashes_of(old), hashes); };
    if (!old.is_null() && (is_as(old_written) || is_as(member_of(written, name)))) continue;
    if (force_ || !is_whole || old.is_null() || !old_written.is_object()) {
      set_aside(out_ / name, !old_record.is_null(), monitor);
      continue;
    }
    // The file itself is kept where it can be, for the sake of its comments.
    const Json merged = with_edits(fresh, old, old_written);
    write_file(staging / name,
               same_members(merged, old) ? read_file(out_ / name) : dump_json(merged, 2) + "\n");
  }
  if (is_whole) {
    const Json record{{"weights", hash_digits(product_.weights)},
                      {"graphs", graph_hashes(staging)},
                      {"settings", written}};
    write_file(staging / kRecordFile, dump_json(record, 2) + "\n");
  }
  return leaving;
}

bool has_converted_settings(const fs::path& folder) {
  const Json written = member_of(object_in(folder / kRecordFile), "settings");
  return !written.is_null() && std::ranges::all_of(kSettingsFiles, [&](const char* name) {
    std::error_code ignored;
    return fs::exists(folder / name, ignored)
               ? same_members(hashes_of(object_in(folder / name)), member_of(written, name))
               : !written.contains(name);
  });
}

}  // namespace minnow::convert
