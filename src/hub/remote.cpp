#include "hub/remote.h"

#include <algorithm>
#include <set>
#include <utility>

#include "hub/modelscope.h"
#include "hub/names.h"

namespace minnow::hub {
namespace {

constexpr size_t kMaxPageBytes = 64 << 20;
constexpr size_t kMaxPages = 1000;
constexpr size_t kMaxFiles = 20'000;

/// The target of `rel="next"` in a Link header, or nothing.
std::string next_link(std::string_view links) {
  for (size_t open = links.find('<'); open != std::string_view::npos;) {
    const size_t close = links.find('>', open);
    if (close == std::string_view::npos) break;
    const size_t following = links.find('<', close);
    std::string parameters(links.substr(close, following - close));
    std::erase(parameters, '"');
    if (parameters.find("rel=next") != std::string::npos) {
      return std::string(links.substr(open + 1, close - open - 1));
    }
    open = following;
  }
  return {};
}

/// A mirror passes on the hub's own links, whose host may be out of reach, so only the route and
/// the cursor are taken from one.
std::string route_of_page(const std::string& link, const std::string& first_route) {
  const size_t query = std::min(link.find('?'), link.size());
  const size_t route = link.find("/api/models/");
  return route < query ? link.substr(route) : first_route + link.substr(query);
}

}  // namespace

Remote::Remote(std::string repository, const Settings& settings, const Monitor& monitor)
    : repository_(std::move(repository)), settings_(settings), http_(settings, monitor) {
  if (settings.offline) {
    throw Error(ErrorCode::kNotFound,
                "it needs a download, but Minnow is offline; connect, drop --offline and unset "
                "HF_HUB_OFFLINE, then run `minnow pull {}{}`",
                name_prefix(settings.service), repository_);
  }
}

Response Remote::get_page(const std::string& url, std::string& body) {
  const auto gather = [&](const Response&, std::string_view piece) {
    body += piece;
    if (body.size() > kMaxPageBytes)
      throw Error(ErrorCode::kNetwork, "the hub's answer is too long");
  };
  Response response;
  http_.retry(
      [&] {
        body.clear();
        response = http_.get({url, settings_.listing_timeout_s, 0, gather});
      },
      [] { return int64_t{0}; });
  if (!response.succeeded()) refused(response);
  return response;
}

std::string Remote::commit_of(const std::string& revision) {
  if (is_sha1(revision)) return revision;
  std::string body;
  get_page(http_.url_of(
               fmt::format("/api/models/{}/revision/{}", repository_, encode_url_part(revision))),
           body);
  return read_commit(body);
}

Listing Remote::listing(const std::string& commit) {
  const std::string route = fmt::format("/api/models/{}/tree/{}", repository_, commit);
  std::string url = http_.url_of(route + "?recursive=true&expand=false");
  Listing files;
  std::set<std::string> paths;
  for (size_t page = 0; page < kMaxPages && files.size() <= kMaxFiles; ++page) {
    std::string body;
    const Response response = get_page(url, body);
    for (RemoteFile& file : read_listing_page(body)) {
      if (file.sha256 == kHiddenHash) gated("");
      if (paths.insert(file.path).second) files.push_back(std::move(file));
    }
    const std::string next = next_link(response.header("link"));
    if (next.empty()) return files;
    url = resolve_url(url, http_.url_of(route_of_page(next, route)));
  }
  throw Error(ErrorCode::kNetwork, "the hub's listing has more than {} files or {} pages",
              kMaxFiles, kMaxPages);
}

void Remote::look_up(const std::string& revision, Plan& plan) {
  if (settings_.service == Service::kHuggingFace) {
    plan.commit = commit_of(revision);
    plan.listing = listing(plan.commit);
    return;
  }
  std::string body;
  get_page(http_.url_of(modelscope::listing_route(repository_, revision)), body);
  plan.listing = modelscope::read_listing(body);
  if (plan.listing.size() > kMaxFiles) {
    throw Error(ErrorCode::kNetwork, "the hub's listing has more than {} files", kMaxFiles);
  }
  plan.commit = is_sha1(revision) ? revision : modelscope::commit_for(plan.listing);
}

bool Remote::read(const Plan& plan, const RemoteFile& file, int64_t first_byte,
                  decltype(Request::on_body) on_body) {
  const std::string url = http_.url_of(
      settings_.service == Service::kModelScope
          ? modelscope::file_route(repository_, parse_name(plan.name).revision_or_main(), file.path)
          : fmt::format("/{}/resolve/{}/{}", repository_, plan.commit,
                        encode_url_part(file.path, "/")));
  const Response response =
      http_.get({url, settings_.download_timeout_s, first_byte, std::move(on_body)});
  if (response.status == 416 && first_byte > 0) return false;
  if (!response.succeeded()) refused(response);
  return true;
}

// What the hub said of this request, or else of the token, to end a clause with.
std::string Remote::quoted(const std::string& cause) const {
  const std::string& refusal = http_.token_refusal();
  if (!refusal.empty()) return fmt::format(" (the hub refused your token: {})", refusal);
  return cause.empty() ? "" : fmt::format(" ({})", cause);
}

void Remote::gated(const std::string& cause) const {
  throw Error(ErrorCode::kNotFound, "the model is gated{}; accept its terms at {}, and {}",
              quoted(cause), http_.url_of("/" + repository_),
              settings_.token.empty() ? "set HF_TOKEN to a token of that account"
                                      : "check that HF_TOKEN belongs to that account");
}

void Remote::refused(const Response& response) const {
  const std::string code = response.header("x-error-code");
  const int status = response.status;
  if (code == "GatedRepo") gated(response.cause());
  if (code == "RevisionNotFound") {
    throw Error(ErrorCode::kNotFound, "the model has no such revision; see {}",
                http_.url_of("/" + repository_));
  }
  if (status != 401 && status != 403 && status != 404) {
    throw Error(ErrorCode::kNetwork, "{} answered {}{}", settings_.endpoint, status,
                quoted(response.cause()));
  }
  if (settings_.service == Service::kModelScope) {
    throw Error(ErrorCode::kNotFound,
                "not found on {}, which answered {}; check the name's spelling. Minnow fetches "
                "only public models from there",
                settings_.endpoint, status);
  }
  throw Error(
      ErrorCode::kNotFound,
      "not found on {}, which answered {}{}; check the name's spelling, and if the model is "
      "private or gated, {}",
      settings_.endpoint, status, quoted(response.cause()),
      settings_.token.empty() ? "set HF_TOKEN" : "that HF_TOKEN is valid and gives access");
}

}  // namespace minnow::hub
