#include "hub/listing.h"

#include "base/json.h"
#include "hub/names.h"

namespace minnow::hub {
namespace {

constexpr int kStoredVersion = 1;
constexpr int64_t kMaxFileBytes = int64_t{1} << 46;

/// Calls `read` on the parsed text, and turns a member of the wrong kind into an Error.
template <typename Read>
auto read_json(std::string_view text, Read read) {
  try {
    return read(parse_json(text, "the hub's answer", ErrorCode::kNetwork));
  } catch (const Json::exception& error) {
    throw Error(ErrorCode::kNetwork, "the hub's answer has an unknown form: {}", error.what());
  }
}

int64_t size_of(const Json& entry) {
  return entry.at("size").is_number_integer() ? entry.at("size").get<int64_t>() : -1;
}

RemoteFile read_entry(const Json& entry) {
  RemoteFile file{entry.at("path"), size_of(entry), entry.at("oid")};
  if (const auto large = entry.find("lfs"); large != entry.end() && !large->is_null()) {
    file.size = size_of(*large);
    file.sha256 = large->at("oid");
  }
  const bool hidden = file.sha256.starts_with('*');
  if (hidden) file.sha256.clear();
  validate(file);
  if (hidden) file.sha256 = kHiddenHash;
  const auto xet = entry.find("xetHash");
  if (xet != entry.end() && xet->is_string() && is_sha256(xet->get<std::string>())) {
    file.xet_hash = *xet;
  }
  return file;
}

}  // namespace

void validate(const RemoteFile& file) {
  if (!is_inner_path(file.path)) {
    throw Error(ErrorCode::kNetwork, "the hub lists the file {}, which is not a safe name",
                dump_json(file.path.substr(0, 200)));
  }
  if (!is_sha1(file.git_sha1) || (!file.sha256.empty() && !is_sha256(file.sha256)) ||
      file.size < 0 || file.size > kMaxFileBytes) {
    throw Error(ErrorCode::kNetwork, "the hub lists a malformed hash or size for {}", file.path);
  }
}

std::string read_commit(std::string_view json) {
  std::string commit =
      read_json(json, [](const Json& info) { return info.at("sha").get<std::string>(); });
  if (!is_sha1(commit)) throw Error(ErrorCode::kNetwork, "the hub names a malformed commit");
  return commit;
}

Listing read_listing_page(std::string_view json) {
  return read_json(json, [](const Json& page) {
    Listing files;
    for (const Json& entry : page.get_ref<const Json::array_t&>()) {
      if (entry.at("type") == "file") files.push_back(read_entry(entry));
    }
    return files;
  });
}

Listing read_stored_listing(std::string_view json) {
  return read_json(json, [](const Json& stored) {
    if (stored.at("format_version") != kStoredVersion) {
      throw Error(ErrorCode::kNetwork, "the stored listing has another version");
    }
    Listing files;
    for (const auto& [path, entry] : stored.at("files").get_ref<const Json::object_t&>()) {
      files.push_back({path, size_of(entry), entry.at("blob_id"), entry.value("lfs_sha256", "")});
      validate(files.back());
    }
    return files;
  });
}

std::string write_stored_listing(const Listing& listing) {
  Json::object_t files;
  for (const RemoteFile& file : listing) {
    Json entry = {{"size", file.size}, {"blob_id", file.git_sha1}};
    if (!file.sha256.empty()) {
      entry["lfs_sha256"] = file.sha256;
      entry["lfs_size"] = file.size;
    }
    if (!file.xet_hash.empty()) entry["xet_hash"] = file.xet_hash;
    files.push_back({file.path, std::move(entry)});
  }
  return dump_json({{"format_version", kStoredVersion}, {"files", std::move(files)}}, 1);
}

}  // namespace minnow::hub
