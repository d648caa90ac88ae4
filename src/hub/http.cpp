#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <chrono>
#include <cmath>
#include <exception>
#include <thread>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/os/network.h"
#include "base/os/process.h"
#include "base/stopwatch.h"

namespace minnow::hub {
namespace {

constexpr int kMaxRedirects = 10;
constexpr int kMaxFailures = 7;
constexpr int kMaxFailuresUnanswered = 2;  // With no network, say so soon.
constexpr double kMaxWaitSeconds = 600;    // In all. The hub's windows are of 300 s.
constexpr size_t kMaxCauseBytes = 300;
constexpr size_t kMaxUnwantedBytes = 1 << 20;  // Of an error page or a redirect.
constexpr long kReceiveBufferBytes = 512 << 10;

class Url {
 public:
  explicit Url(const std::string& text) { move_to(text); }

  void move_to(const std::string& reference) {
    const bool parsed = curl_url_set(handle_.get(), CURLUPART_URL, reference.c_str(),
                                     CURLU_ALLOW_SPACE) == CURLUE_OK;
    if (!parsed || (part(CURLUPART_SCHEME) != "http" && !secure())) {
      throw Error(ErrorCode::kNetwork, "'{}' is not an HTTP or HTTPS address",
                  encode_url_part(reference.substr(0, 200), ":/"));
    }
  }

  [[nodiscard]] std::string part(CURLUPart which, unsigned flags = 0) const {
    char* text = nullptr;
    if (curl_url_get(handle_.get(), which, &text, flags) != CURLUE_OK) return {};
    std::string result = text;
    curl_free(text);
    return result;
  }

  [[nodiscard]] bool secure() const { return part(CURLUPART_SCHEME) == "https"; }

  [[nodiscard]] std::string origin() const {
    return fmt::format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST),
                       part(CURLUPART_PORT, CURLU_DEFAULT_PORT));
  }

 private:
  std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> handle_{curl_url(), curl_url_cleanup};
};

/// One exchange, as libcurl's callbacks see it. Exceptions must not pass through C.
struct Transfer {
  const Request& request;
  const CancelToken* cancel;
  CURL* curl;
  Response response;
  size_t unwanted_bytes = 0;
  std::exception_ptr failure;
  Stopwatch silence;

  void read_status() {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    response.status = static_cast<int>(status);
  }

  static size_t on_header(char* data, size_t /*one*/, size_t size, Transfer* self) {
    self->silence = {};
    const std::string_view line(data, size);
    if (line.starts_with("HTTP/")) self->response.headers.clear();
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) return size;
    std::string& stored = self->response.headers[lower_case(line.substr(0, colon))];
    if (!stored.empty()) stored += ", ";
    stored += trimmed(line.substr(colon + 1));
    return size;
  }

  static size_t on_body(char* data, size_t /*one*/, size_t size, Transfer* self) {
    self->read_status();
    if (!self->response.succeeded()) {
      self->unwanted_bytes += size;
      return self->unwanted_bytes > kMaxUnwantedBytes ? 0 : size;
    }
    try {
      self->request.on_body(self->response, {data, size});
      self->silence = {};
      return size;
    } catch (...) {
      self->failure = std::current_exception();
      return 0;
    }
  }

  static int on_tick(Transfer* self, curl_off_t /*to_receive*/, curl_off_t /*received*/,
                     curl_off_t /*to_send*/, curl_off_t /*sent*/) {
    const bool cancelled = self->cancel != nullptr && self->cancel->cancelled();
    return cancelled || self->silence.seconds() > self->request.timeout_s ? 1 : 0;
  }
};

[[noreturn]] void throw_curl_error(CURLcode code, const std::string& url) {
  if (code == CURLE_ABORTED_BY_CALLBACK) code = CURLE_OPERATION_TIMEDOUT;
  const std::string cause = fmt::format("{}: {}", Url(url).origin(), curl_easy_strerror(code));
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw Error(ErrorCode::kNetwork,
                "{}; if a proxy signs the traffic, set CURL_CA_BUNDLE to its certificate", cause);
  }
  if (code == CURLE_COULDNT_RESOLVE_HOST && os::is_phone() && os::name_servers().empty()) {
    throw Error(
        ErrorCode::kNetwork,
        "{}; outside Termux, set PREFIX to a folder whose etc/resolv.conf names a DNS server",
        cause);
  }
  throw TransientError(cause);
}

bool is_redirect(int status) {
  return status == 301 || status == 302 || status == 303 || status == 307 || status == 308;
}

bool is_transient(int status) { return status == 408 || status == 429 || status >= 500; }

/// The whole number after `key` in a list of parameters with no spaces, or else `fallback`.
int64_t parameter_of(std::string_view parameters, std::string_view key, int64_t fallback) {
  const size_t at = parameters.find(key);
  if (at == std::string_view::npos) return fallback;
  const std::string digits(parameters.substr(at + key.size()));
  std::from_chars(digits.data(), digits.data() + digits.size(), fallback);
  return fallback;
}

/// The seconds until every quota that is spent is renewed, from a header such as `"api";r=0;t=55`.
int64_t rate_limit_wait(std::string header) {
  std::erase(header, ' ');
  int64_t spent = -1;
  int64_t any = 0;
  for (size_t start = 0; start < header.size();) {
    const size_t end = std::min(header.find(',', start), header.size());
    const std::string_view quota = std::string_view(header).substr(start, end - start);
    const int64_t seconds = parameter_of(quota, ";t=", 0);
    if (parameter_of(quota, ";r=", 0) == 0) spent = std::max(spent, seconds);
    any = std::max(any, seconds);
    start = end + 1;
  }
  return spent >= 0 ? spent : any;
}

bool denies_access(const Response& response) {
  return response.status == 401 || response.status == 403;
}

/// A libcurl that came in a package looks for certificates where its builder had them, and a static
/// one finds no DNS server on Android.
void fit_to_this_system(CURL* curl) {
  char* built_in = nullptr;
  curl_easy_getinfo(curl, CURLINFO_CAINFO, &built_in);
  if (os::is_phone() || built_in == nullptr || !is_present(built_in)) {
    const os::Certificates found = os::find_certificates();
    const std::string file = found.file.string();
    const std::string folder = found.folder.string();
    curl_easy_setopt(curl, CURLOPT_CAINFO, file.empty() ? nullptr : file.c_str());
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder.empty() ? nullptr : folder.c_str());
  }
  if (const std::string servers = os::name_servers(); !servers.empty()) {
    curl_easy_setopt(curl, CURLOPT_DNS_SERVERS, servers.c_str());
  }
  // Windows would refuse a proxy's certificate for having no list of revocations.
  curl_easy_setopt(curl, CURLOPT_SSL_OPTIONS, long{CURLSSLOPT_REVOKE_BEST_EFFORT});
}

CURL* new_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (curl == nullptr) throw Error(ErrorCode::kNetwork, "libcurl cannot start");
  return curl;
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? found->second : "";
}

std::string Response::cause() const {
  std::string words = header("x-error-message").substr(0, kMaxCauseBytes);
  std::ranges::replace_if(words, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return words;
}

HttpClient::HttpClient(const Settings& settings, const Monitor& monitor)
    : settings_(settings),
      monitor_(monitor),
      endpoint_(settings.endpoint.substr(0, settings.endpoint.find_last_not_of('/') + 1)),
      curl_(new_handle(), curl_easy_cleanup) {
  if (!endpoint_.starts_with("http://") && !endpoint_.starts_with("https://")) {
    throw Error(ErrorCode::kInvalidArgument, "{} is '{}'; it must start with https:// or http://",
                settings.endpoint_variable(), settings.endpoint);
  }
  if (std::any_of(settings.token.begin(), settings.token.end(),
                  [](unsigned char byte) { return byte <= ' ' || byte > '~'; })) {
    throw Error(ErrorCode::kInvalidArgument,
                "the hub token holds a space or another character that no token has; check "
                "HF_TOKEN and the token file");
  }
}

std::string HttpClient::url_of(std::string_view path) const {
  return endpoint_ + std::string(path);
}

bool HttpClient::sends_token_to(const std::string& url) const {
  return !settings_.token.empty() && token_refusal_.empty() &&
         Url(url).origin() == Url(endpoint_).origin();
}

void HttpClient::configure(const Request& request, const std::string& url, bool with_token) {
  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, fmt::format("minnow/{}", version()).c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
  fit_to_this_system(curl);
  if (!settings_.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
  if (!settings_.ca_folder.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, settings_.ca_folder.c_str());
  }
  if (request.first_byte > 0) {
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  }
  if (with_token) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
}

Response HttpClient::get_once(const Request& request, const std::string& url, bool with_token) {
  configure(request, url, with_token);
  CURL* curl = curl_.get();
  Transfer transfer{request, monitor_.cancel, curl, {.url = url}};
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Transfer::on_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &Transfer::on_tick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  const CURLcode code = curl_easy_perform(curl);
  // The handle outlives `transfer`.
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
  transfer.read_status();
  const int status = transfer.response.status;
  ever_answered_ |= status != 0;
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  check_cancel(monitor_.cancel);
  if (code != CURLE_OK && transfer.unwanted_bytes == 0) throw_curl_error(code, url);
  // A server may quote the token that it refuses, and messages end up in logs.
  std::string& cause = transfer.response.headers["x-error-message"];
  if (with_token && cause.find(settings_.token) != std::string::npos) {
    cause.replace(cause.find(settings_.token), std::string::npos, "...");
  }
  if (!is_transient(status)) return std::move(transfer.response);
  curl_off_t wait_s = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &wait_s);
  if (status != 429) {
    throw TransientError(fmt::format("{} answered {}", Url(url).origin(), status),
                         static_cast<double>(wait_s));
  }
  wait_s = std::max<curl_off_t>(wait_s, rate_limit_wait(transfer.response.header("ratelimit")));
  throw TransientError(
      fmt::format("{} has a rate limit, and answered 429 (too many requests)", Url(url).origin()),
      static_cast<double>(wait_s), /*rate_limit=*/true);
}

// The hub refuses an expired token even for a public model, and only its own client renews one.
Response HttpClient::get_step(const Request& request, const std::string& url) {
  const bool with_token = sends_token_to(url);
  Response response = get_once(request, url, with_token);
  if (!with_token || !denies_access(response)) return response;
  Response anonymous = get_once(request, url, /*with_token=*/false);
  if (denies_access(anonymous)) return response;
  token_refusal_ =
      response.cause().empty() ? fmt::format("it answered {}", response.status) : response.cause();
  monitor_.warn(fmt::format(
      "the hub refused your token ({}), so it is not used; renew HF_TOKEN, or run `hf auth login`",
      token_refusal_));
  return anonymous;
}

Response HttpClient::get(const Request& request) {
  // Redirects are followed here, so that each step decides afresh whether the token goes along.
  std::string url = request.url;
  for (int step = 0; step <= kMaxRedirects; ++step) {
    Response response = get_step(request, url);
    if (!is_redirect(response.status) || response.header("location").empty()) return response;
    url = resolve_url(url, response.header("location"));
  }
  throw Error(ErrorCode::kNetwork, "the hub redirects more than {} times", kMaxRedirects);
}

void HttpClient::retry(FunctionRef<void()> attempt, FunctionRef<int64_t()> progress) {
  int64_t height = progress();
  double waited_s = 0;
  for (int failures = 1;; ++failures) {
    try {
      return attempt();
    } catch (const TransientError& error) {
      if (!settings_.patient && (progress() <= height || error.wait_s() > 0)) {
        throw Error(ErrorCode::kNetwork, "{}", error.what());
      }
      if (progress() > height) {
        failures = 1;
        waited_s = 0;
      }
      height = std::max(height, progress());
      const double wait_s =
          std::max(error.wait_s(), std::ldexp(settings_.first_retry_s, failures - 1));
      const bool spent = failures >= (ever_answered_ ? kMaxFailures : kMaxFailuresUnanswered);
      if (waited_s + wait_s > kMaxWaitSeconds || (spent && error.is_rate_limit())) {
        const double minutes = std::ceil(wait_s / 60);
        const bool anonymous = error.is_rate_limit() && !sends_token_to(endpoint_) &&
                               settings_.service == Service::kHuggingFace;
        throw Error(ErrorCode::kNetwork, "{}; try again in {:.0f} minute{}{}", error.what(),
                    minutes, minutes == 1 ? "" : "s",
                    anonymous ? ", or set HF_TOKEN to a valid token" : "");
      }
      if (spent) {
        throw Error(ErrorCode::kNetwork,
                    "{}; check the connection and {}, then run the command again, which "
                    "resumes any download",
                    error.what(), settings_.endpoint_variable());
      }
      monitor_.warn(fmt::format("{}; trying again in {:g} s", error.what(), wait_s));
      pause(wait_s, monitor_);
      waited_s += wait_s;
    }
  }
}

std::string resolve_url(const std::string& base, const std::string& reference) {
  Url url(base);
  const bool was_secure = url.secure();
  url.move_to(reference);
  if (was_secure && !url.secure()) {
    throw Error(ErrorCode::kNetwork, "the hub points to {}, which is not encrypted", url.origin());
  }
  return url.part(CURLUPART_URL);
}

std::string encode_url_part(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char byte : text) {
    const auto code = static_cast<uint8_t>(byte);
    const bool plain = (code < 0x80 && std::isalnum(code) != 0) ||
                       std::string_view("-._~").find(byte) != std::string_view::npos ||
                       kept.find(byte) != std::string_view::npos;
    encoded += plain ? std::string(1, byte) : fmt::format("%{:02X}", code);
  }
  return encoded;
}

void pause(double seconds, const Monitor& monitor) {
  for (const Stopwatch watch; watch.seconds() < seconds;) {
    check_cancel(monitor.cancel);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace minnow::hub
