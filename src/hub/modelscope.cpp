#include "hub/modelscope.h"

#include <algorithm>
#include <set>

#include "base/content_id.h"
#include "base/json.h"
#include "hub/http.h"

namespace minnow::hub::modelscope {
namespace {

constexpr size_t kCommitDigits = 40;

std::string revision_query(const std::string& revision) {
  return "Revision=" + encode_url_part(revision == "main" ? "master" : revision);
}

Listing files_in(const Json& answer) {
  if (!answer.value("Success", true)) {
    throw Error(ErrorCode::kNotFound, "ModelScope refused it, saying {:.300}; check its spelling",
                dump_json(answer.value("Message", Json())));
  }
  Listing files;
  std::set<std::string> paths;
  for (const Json& entry : answer.at("Data").at("Files").get_ref<const Json::array_t&>()) {
    if (entry.value("Type", "") == "tree") continue;
    const std::string sha256 = entry.at("Sha256");
    const int64_t size =
        entry.at("Size").is_number_integer() ? entry.at("Size").get<int64_t>() : -1;
    // The cache's listings want a git hash too, which is never checked where there is a SHA-256.
    RemoteFile file{entry.at("Path"), size, sha256.substr(0, kCommitDigits), sha256};
    validate(file);
    if (paths.insert(file.path).second) files.push_back(std::move(file));
  }
  return files;
}

}  // namespace

std::string listing_route(const std::string& repository, const std::string& revision) {
  return fmt::format("/api/v1/models/{}/repo/files?{}&Recursive=True", repository,
                     revision_query(revision));
}

std::string file_route(const std::string& repository, const std::string& revision,
                       const std::string& path) {
  return fmt::format("/api/v1/models/{}/repo?{}&FilePath={}", repository, revision_query(revision),
                     encode_url_part(path));
}

Listing read_listing(std::string_view json) {
  try {
    return files_in(parse_json(json, "ModelScope's answer", ErrorCode::kNetwork));
  } catch (const Json::exception& error) {
    throw Error(ErrorCode::kNetwork, "ModelScope's answer has an unknown form: {}", error.what());
  }
}

std::string commit_for(Listing listing) {
  std::ranges::sort(listing, {}, &RemoteFile::path);
  ContentHasher hasher;
  for (const RemoteFile& file : listing) hasher.add(fmt::format("{} {}\n", file.sha256, file.path));
  return to_hex(hasher.finish()).substr(0, kCommitDigits);
}

}  // namespace minnow::hub::modelscope
